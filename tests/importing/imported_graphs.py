"""Graphs that LangGraph runs first, and Stepwire afterwards."""

import time
from operator import add
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

import stepwire


class State(TypedDict):
    log: Annotated[list[str], add]


def draft(state):
    return {"log": ["drafted"]}


def ask(state):
    return {"log": [interrupt("Send it?")]}


def send(state):
    if "fail" in state["log"] and not Path("mended").exists():
        raise ValueError("The line is down.")
    return {"log": ["sent"]}


approval = StateGraph(State).add_sequence([draft, ask, send]).add_edge(START, "draft")
notes = StateGraph(State).add_node(draft).add_edge(START, "draft")
unrelated = StateGraph(State).add_node(send).add_edge(START, "send")
ported = stepwire.StateGraph(State).add_edge(START, "draft")
ported.add_sequence([draft, ("ask", lambda _: {"log": [stepwire.interrupt("Send it?")]}), send])


def connect(config):
    if config["configurable"].get("is_down"):
        raise ConnectionError


def ask_online(state, config):
    if "early" in state["log"]:
        connect(config)
    update = ask(state)
    connect(config)
    return update


def draft_online(state, config):
    if "beside" in state["log"]:
        connect(config)
    return draft(state)


flaky = StateGraph(State).add_node(ask_online).add_node(draft_online)
flaky.add_edge(START, "ask_online").add_edge(START, "draft_online")


@task
def pay(amount):
    with Path("paid").open("a") as paid:
        paid.write(f"{amount}\n")


@entrypoint()
def payment(amount):
    pay(amount).result()
    return interrupt("Send a receipt?")


def rebuilt(config):
    return approval.compile()


class HoldingSerializer(JsonPlusSerializer):
    """Keeps an import in the middle of a thread whose log says "hold", until it is released."""

    def loads_typed(self, data):
        while b"hold" in data[1] and not Path("released").exists():
            Path("holding").touch()
            time.sleep(0.01)
        return super().loads_typed(data)


held = approval.compile(InMemorySaver(serde=HoldingSerializer()))
