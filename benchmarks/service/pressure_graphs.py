"""The graphs of the pressure benchmark."""

import os
from typing import TypedDict

from stepwire import END, START, StateGraph


class State(TypedDict, total=False):
    size: int
    count: int
    image: str


async def draw(state):
    return {"image": os.urandom(state["size"] // 2).hex()}


async def count_down(state):
    return {"count": state["count"] - 1}


def again(state):
    return "count_down" if state["count"] else END


def counting(builder):
    return builder.add_node(count_down).add_conditional_edges("count_down", again).compile()


short = counting(StateGraph(State).add_edge(START, "count_down"))
large = counting(
    StateGraph(State).add_node(draw).add_edge(START, "draw").add_edge("draw", "count_down")
)
