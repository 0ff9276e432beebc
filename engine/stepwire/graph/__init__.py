"""`StateGraph`: nodes that share one state, joined by edges, and compiled to `Pregel`."""
