"""Annotations that are strings until someone asks."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, TypedDict

from langchain_core.runnables import RunnableConfig

from stepwire import (
    END,
    START,
    BaseStore,
    Command,
    CompiledStateGraph,
    InMemoryStore,
    Runtime,
    StateGraph,
    StreamWriter,
    entrypoint,
    task,
)


class State(TypedDict):
    log: Annotated[list[str], operator.add]
    note: NotRequired[str]


@dataclass
class Context:
    user: str


def first(state: State, runtime: Runtime[Context]) -> Command[Literal["second"]]:
    return Command(update={"log": [runtime.context.user]}, goto="second")


def second(state: State, config: RunnableConfig) -> State:
    return {"log": [config["configurable"]["key"]]}


def third(state: State, *, store: BaseStore, writer: StreamWriter) -> dict:
    writer(type(store).__name__)
    return {}


def route(state: State) -> Literal["third", "__end__"]:
    return "third" if state["log"] else END


def build() -> CompiledStateGraph[State, Context, State, State]:
    builder = StateGraph(State, Context).add_node(first).add_node(second).add_node(third)
    builder.add_edge(START, "first").add_conditional_edges("second", route)
    return builder.compile(store=InMemoryStore())


def try_graph():
    graph, config = build(), {"configurable": {"key": "k"}}
    modes = ["updates", "custom"]
    yield list(graph.stream({"log": []}, config, context=Context("u"), stream_mode=modes))
    yield sorted((edge.source, edge.target, edge.conditional) for edge in graph.get_graph().edges)


def try_functions():
    @task
    def double(number: int) -> int:
        return number * 2

    @entrypoint()
    def main(number: int) -> entrypoint.final[int, str]:
        return entrypoint.final(value=double(number).result(), save="")

    yield main.invoke(2)
