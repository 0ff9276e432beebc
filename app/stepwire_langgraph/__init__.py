"""Runs graphs that LangGraph built on Stepwire's engine.

This is the only package that imports LangGraph, and `private` the only module that knows its
private names.
"""

from stepwire_langgraph.graphs import compiled, convert

__all__ = ["compiled", "convert"]
