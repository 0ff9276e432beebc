"""Decides who gets in, and as whom. Storage then confines each caller to what they own."""
