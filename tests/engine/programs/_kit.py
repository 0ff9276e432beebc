"""What the programs share. It imports neither engine."""

import operator
from itertools import pairwise
from typing import Annotated

from typing_extensions import TypedDict

THREAD = {"configurable": {"thread_id": "1"}}


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    x: int


def logs(name):
    return lambda state: {"log": [name]}


def chain(builder, **nodes):
    """Add nodes that run one after another."""
    for name, node in nodes.items():
        builder.add_node(name, node)
    for start, end in pairwise(["__start__", *nodes]):
        builder.add_edge(start, end)
    return builder


def attempt(function, *args, **kwargs):
    """The result of a call, or its exception."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return error


async def listed(events):
    return [event async for event in events]


def history(graph, config=THREAD, **options):
    return list(graph.get_state_history(config, **options))


def before(graph, node):
    """The config of the latest checkpoint at which a node was about to run."""
    return next(state.config for state in history(graph) if node in state.next)
