"""The same graph, built with LangGraph."""

from types import SimpleNamespace

from graphs import build
from langgraph.graph import StateGraph
from langgraph.types import Send, interrupt

graph = build(SimpleNamespace(StateGraph=StateGraph, Send=Send, interrupt=interrupt)).compile()
