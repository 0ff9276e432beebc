"""The async forms of a graph's methods, a call's config, and nodes that are built by hand."""

import asyncio

import pytest

from stepwire import (
    CachePolicy,
    InMemoryCache,
    InMemorySaver,
    InvalidGraphError,
    LastValue,
    NodeBuilder,
    NodeTimeoutError,
    Pregel,
    RetryPolicy,
)
from tests.engine.chat_models import THREAD, chain


def idle(state):
    return None


def nested():
    return chain(("outer", chain(("middle", chain(idle)))), checkpointer=InMemorySaver())


def graph_of(node, **options):
    return Pregel(
        nodes={"node": node.write_to("out")},
        channels={"in": LastValue(int), "out": LastValue(int)},
        input_channels="in",
        output_channels="out",
        **options,
    )


async def test_aupdate_state_edits_as_the_given_node():
    graph = chain(("first", idle), ("second", idle), checkpointer=InMemorySaver())
    edited = await graph.aupdate_state(THREAD, {"messages": "edit"}, "first")
    state = await graph.aget_state(THREAD)
    assert (state.config, state.next) == (edited, ("second",))
    assert state.values["messages"][0].content == "edit"


async def test_aget_graph_draws_what_get_graph_does():
    graph = nested()
    assert (await graph.aget_graph(xray=True)).to_json() == graph.get_graph(xray=True).to_json()


async def test_aget_subgraphs_takes_a_namespace_and_recurses():
    async def paths(**options):
        return [path async for path, _ in nested().aget_subgraphs(**options)]

    assert await paths() == ["outer"]
    assert await paths(recurse=True) == ["outer", "outer|middle"]
    assert await paths(namespace="absent") == []


def test_a_state_is_read_from_a_named_thread():
    with pytest.raises(ValueError, match="names no thread"):
        nested().get_state({"configurable": {}})


def test_a_config_ignores_none_and_takes_other_keys_as_configurable():
    seen = {}

    def look(state, config):
        seen.update(config)

    chain(look).with_config(tags=["kept"]).invoke({"messages": []}, {"tags": None, "model": "m"})
    assert (seen["tags"], seen["configurable"]["model"]) == (["kept"], "m")


def test_a_built_node_is_retried_and_cached():
    calls = []

    def double(number):
        calls.append(number)
        if len(calls) == 1:
            raise ConnectionError
        return number * 2

    node = NodeBuilder().subscribe_only("in").do(double).add_cache_policy(CachePolicy())
    node.add_retry_policies(RetryPolicy(initial_interval=0, jitter=False))
    graph = graph_of(node, cache=InMemoryCache())
    assert [graph.invoke(2), graph.invoke(2), calls] == [4, 4, [2, 2]]


async def test_a_built_node_times_out():
    async def hang(number):
        await asyncio.Event().wait()

    with pytest.raises(NodeTimeoutError):
        await graph_of(NodeBuilder().subscribe_only("in").do(hang).set_timeout(0.01)).ainvoke(1)


def test_subscribe_only_excludes_other_channels():
    with pytest.raises(InvalidGraphError, match="can't follow"):
        NodeBuilder().subscribe_to("a").subscribe_only("b")
    with pytest.raises(InvalidGraphError, match="no other channel"):
        NodeBuilder().subscribe_only("a").read_from("b")
