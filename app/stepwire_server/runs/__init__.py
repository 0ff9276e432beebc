"""The rules of runs and threads. Nothing here executes a graph."""
