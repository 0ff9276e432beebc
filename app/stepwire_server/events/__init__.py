"""A run's events on their way to the clients that follow it."""
