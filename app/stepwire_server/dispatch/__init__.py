"""Owns the runs that are under way: claims each, stores what it produces, and ends it."""
