"""Runs a graph that LangGraph compiled on LangGraph's own loop, over the service's storage.

Nothing outside this folder imports `langgraph`, and nothing in it uses a private name of it.
"""
