"""Graphs whose states are large, on either engine."""

import operator
import os
from typing import Annotated, TypedDict

if os.environ.get("ENGINE") == "langgraph":
    from langgraph.graph import END, START, StateGraph
else:
    from stepwire import END, START, StateGraph


class State(TypedDict, total=False):
    size: int
    steps: int
    parts: Annotated[list, operator.add]
    draft: str


async def grow(state):
    return {"parts": [os.urandom(state["size"] // 2).hex()], "steps": state["steps"] - 1}


async def rewrite(state):
    """The draft is large at every step but the last."""
    steps = state["steps"] - 1
    return {"draft": "x" * state["size"] + str(steps) if steps else "", "steps": steps}


async def redraw(state):
    return {"draft": os.urandom(state["size"] // 2).hex(), "steps": state["steps"] - 1}


def repeating(node):
    builder = StateGraph(State).add_node("step", node).add_edge(START, "step")
    return builder.add_conditional_edges("step", lambda s: "step" if s["steps"] else END).compile()


growing = repeating(grow)
changing = repeating(redraw)
shrinking = repeating(rewrite)
