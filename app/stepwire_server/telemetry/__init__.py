"""Logs, metrics and traces. None of them holds what a run was given, or who started it."""
