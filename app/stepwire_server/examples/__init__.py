"""Graphs to try. All but `chat` need no network and no key."""
