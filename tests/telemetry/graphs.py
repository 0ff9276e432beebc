"""Graphs that wait, log, fail and nest."""

import asyncio
import logging
from typing import Any, TypedDict

from opentelemetry import trace

from stepwire import START, MessagesState, StateGraph, interrupt

log = logging.getLogger("my_project")


class State(TypedDict, total=False):
    text: str
    seen: Any


async def hang(state, runtime):
    runtime.stream_writer("started")
    await asyncio.Event().wait()


def log_and_fail(state):
    log.info("Got %s", state["text"])
    raise ValueError(state["text"])


def call_model(state):
    with trace.get_tracer("my_project").start_as_current_span("model call"):
        return {"seen": state["text"]}


def ask(state):
    interrupt("Go on?")


def reply(state):
    return {"messages": [{"role": "assistant", "content": "Hello"}]}


def chain(schema=State, **nodes):
    builder = StateGraph(schema).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes))).compile()


endless = chain(hang=hang)
failing = chain(fail=log_and_fail)
nested = chain(outer=chain(inner=call_model), last=lambda state: None)
chat = chain(MessagesState, outer=chain(MessagesState, inner=reply))
fork = (
    StateGraph(State)
    .add_node("quick", lambda state: {"seen": 1})
    .add_node("ask", ask)
    .add_edge(START, "quick")
    .add_edge(START, "ask")
)
