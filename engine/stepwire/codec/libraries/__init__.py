"""Registers the types of optional libraries. Each module is imported when its library is met."""
