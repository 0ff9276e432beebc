"""Graphs that put their input into every kind of stored value."""

import os
from typing import TypedDict

from stepwire import START, StateGraph, get_store, get_stream_writer, interrupt


class State(TypedDict, total=False):
    text: str
    large: str
    answer: str
    remembered: str
    variables: list[str]


def note(state):
    get_store().put(("notes",), "last", {"text": state["text"]})
    get_stream_writer()(state["text"])
    return {"large": os.urandom(600).hex() + state["text"]}


def ask(state):
    answer = interrupt(state["text"])
    return {"answer": answer, "remembered": get_store().get(("notes",), "last").value["text"]}


def fail(state):
    raise ValueError(state["text"])


def list_variables(state):
    return {"variables": list(os.environ)}


def _chain(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile()


asking, failing, environment = _chain(note, ask), _chain(fail), _chain(list_variables)
