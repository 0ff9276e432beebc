"""Nodes that do what costs a process its POSIX locks, or hands its descriptors to another."""

import multiprocessing
import os
import signal
from pathlib import Path
from typing import TypedDict

from stepwire import START, StateGraph


class State(TypedDict, total=False):
    files: list[str]
    child: int


def read_every_file(_):
    paths = sorted(path for path in Path().iterdir() if path.is_file())
    for path in paths:
        path.read_bytes()
    return {"files": [path.name for path in paths]}


def fork_a_child(_):
    forking = multiprocessing.get_context("fork")
    started = forking.Event()
    child = forking.Process(target=_linger, args=[started])
    child.start()
    started.wait()
    return {"child": child.pid}


def _linger(started):
    # The test reads its parent's output to the end, which would wait for this process too.
    os.closerange(1, 3)
    started.set()
    signal.pause()


def _graph_of(node):
    return StateGraph(State).add_node(node).add_edge(START, node.__name__)


searching = _graph_of(read_every_file).compile()
forking = _graph_of(fork_a_child).compile()
