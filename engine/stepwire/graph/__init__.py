"""Graphs as users build and call them: `StateGraph`, and the `Pregel` that it compiles to."""
