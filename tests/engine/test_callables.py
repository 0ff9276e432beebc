"""What can be a node or a router, and where a router runs."""

import operator
import threading
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypedDict
from unittest.mock import AsyncMock, MagicMock, Mock

import pytest

import stepwire
from stepwire import END, START, Send, StateGraph, UntrackedValue, entrypoint, task
from stepwire.spec.actions import action_for, cannot_block
from tests.engine.engines import langgraph

LIMIT = 3
late_client = None


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    value: Any


def graph_of(node, engine=stepwire):
    return engine.StateGraph(State).add_node("a", node).add_edge(START, "a").compile()


class Chameleon:
    def __getattr__(self, name):
        return self

    def __call__(self, state, config):
        return {"value": config["metadata"]["langgraph_step"]}


class Settings(Chameleon):
    def __getattr__(self, name):
        return {}[name]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Mock(return_value={"value": 1}),
        lambda: MagicMock(return_value={"value": 1}),
        Chameleon,
        Settings,
    ],
)
async def test_an_object_that_makes_up_attributes_is_called(make):
    node = make()
    graph = StateGraph(State).add_node(node).add_edge(START, type(node).__name__).compile()
    assert graph.invoke({}) == await graph.ainvoke({}) == {"log": [], "value": 1}
    assert list(graph.get_subgraphs()) == []


async def test_mocks_as_async_node_router_task_and_graph():
    builder = StateGraph(State).add_node("a", AsyncMock(return_value={"value": 1}))
    builder.add_conditional_edges(START, Mock(return_value="a"))
    assert (await builder.compile().ainvoke({}))["value"] == 1
    double = task(Mock(return_value=2))
    assert entrypoint()(lambda _: double().result()).invoke(0) == 2
    subgraph = Mock(spec=stepwire.Pregel, **{"invoke.return_value": {"value": 3}})
    assert graph_of(subgraph).invoke({})["value"] == 3


def two_updates(state):
    yield {"log": [1], "value": 1}
    yield {"log": [2]}


async def two_updates_later(state, config):
    yield {"log": [1]}
    yield {"value": config["metadata"]["langgraph_node"]}


def nothing(state):
    yield from ()


class Yielder:
    def __call__(self, state):
        yield {"value": 1}


@pytest.mark.parametrize("node", [two_updates, two_updates_later, nothing])
async def test_a_generator_node_gives_what_it_gives_on_langgraph(node):
    ours, theirs = graph_of(node), graph_of(node, langgraph())
    assert [u async for u in ours.astream({})] == [u async for u in theirs.astream({})]
    if node is not two_updates_later:
        assert list(ours.stream({})) == list(theirs.stream({}))


def test_an_object_may_be_a_generator():
    assert graph_of(Yielder()).invoke({})["value"] == 1


def test_an_async_generator_needs_an_async_run():
    with pytest.raises(TypeError, match="ainvoke"):
        graph_of(partial(two_updates_later)).invoke({})


async def test_a_router_goes_to_all_that_it_yields():
    def route(state):
        yield Send("a", 1)
        yield [Send("a", 2), END]

    builder = StateGraph(State).add_node("a", lambda number: {"log": [number]})
    graph = builder.add_conditional_edges(START, route).compile()
    assert graph.invoke({}) == await graph.ainvoke({}) == {"log": [1, 2]}


@pytest.mark.parametrize(
    ("router", "is_quick"),
    [
        (lambda s: END if s["n"] > LIMIT else "a", True),
        (lambda s: "a" if s.query.lower().startswith("x") else END, True),
        (lambda s: "a" if s["messages"][-1].tool_calls else s.get("query"), True),
        (lambda s: [Send("a", item) for item in sorted(s.query)], True),
        (lambda s: s["db"].query(s["query"]), False),
        (lambda s: s["db"].query(*s["query"]), False),
        (lambda s: s["db"].LIMIT(), False),
        (lambda s: s["check"](), False),
        (lambda s: [check() for check in s.query], False),
        (lambda s, store: store.get(("u",), "k"), False),
        (lambda s: late_client.get("k"), False),
        (lambda s: input(), False),
    ],
)
def test_only_a_router_that_just_reads_is_called_on_the_event_loop(router, is_quick):
    assert cannot_block(action_for(router), frozenset({"query", "input"})) is is_quick


async def test_a_client_in_an_untracked_key_is_called_on_a_thread():
    @dataclass
    class Connected:
        db: Annotated[Any, UntrackedValue]

    class Client:
        def get(self):
            self.thread = threading.current_thread()
            return END

    client = Client()
    builder = StateGraph(Connected).add_conditional_edges(START, lambda s: s.db.get())
    await builder.compile().ainvoke({"db": client})
    assert client.thread is not threading.current_thread()
