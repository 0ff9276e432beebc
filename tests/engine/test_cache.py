import dataclasses
from functools import partial
from itertools import count
from threading import Lock

import pytest
from langchain_core.runnables import RunnableLambda

from stepwire import CachePolicy, StateGraph
from stepwire.cache import InMemoryCache, default_cache_key
from tests.engine.programs._kit import Log, chain, logs


@dataclasses.dataclass
class Query:
    options: dict


def test_entries_expire():
    now = 0
    cache = InMemoryCache(clock=lambda: now)
    cache.set("node", b"kept", b"1", None)
    for now in range(1000):
        cache.set("node", b"%d" % now, b"2", 2)
    assert [cache.get("node", key) for key in (b"kept", b"997", b"998")] == [b"1", None, b"2"]


def test_a_full_cache_forgets_its_oldest_results():
    cache = InMemoryCache(capacity=35_000)
    for key in b"abcd":
        cache.set("node", bytes([key]), bytes(10_000), None)
    assert [key for key in b"abcd" if cache.get("node", bytes([key]))] == list(b"bcd")


def cached_result(cache, node, *, then=None, config=None, **options):
    builder = StateGraph(Log).add_node("node", node, cache_policy=CachePolicy())
    if then:
        builder.add_node(then, logs(then)).add_edge("node", then)
    return builder.set_entry_point("node").compile(cache=cache).invoke({}, config, **options)["log"]


class Greeter:
    def __init__(self, word):
        self.words = [word]

    def __call__(self, state):
        return {"log": self.words}

    greet = __call__


def say(word, state):
    return {"log": [word]}


@pytest.mark.parametrize(
    "make",
    [
        Greeter,
        logs,
        lambda word: Greeter(word).greet,
        lambda word: partial(say, word),
        lambda word: RunnableLambda(logs(word)),
        lambda word: chain(StateGraph(Log), inner=logs(word)).compile(),
        {"hei": lambda _: {"log": ["hei"]}, "hola": lambda _: {"log": ["hola"]}}.get,
    ],
)
def test_nodes_of_one_name_get_their_own_results(make):
    cache = InMemoryCache()
    assert [cached_result(cache, make(word)) for word in ("hei", "hola")] == [["hei"], ["hola"]]


def test_a_graph_that_is_built_again_finds_its_results():
    cache, calls = InMemoryCache(), Greeter("")

    def make(word):
        return lambda _: calls.words.append(word) or {"log": [word]}

    assert cached_result(cache, make("a")) == cached_result(cache, make("a")) == ["a"]
    assert calls.words == ["", "a"]


def test_a_cached_node_follows_the_edges_of_its_own_graph():
    cache, node = InMemoryCache(), logs("node")
    assert [cached_result(cache, node, then=name)[-1] for name in "xy"] == ["x", "y"]


def test_a_result_belongs_to_its_context_and_config_but_not_to_its_thread():
    cache, runs = InMemoryCache(), count()

    def node(state, runtime, config):
        return {"log": [runtime.context["user"], config["configurable"]["model"], next(runs)]}

    def run(user, model, thread):
        config = {"configurable": {"model": model, "thread_id": thread, "client": Lock()}}
        return cached_result(cache, node, config=config, context={"user": user})

    assert run("a", "small", "1") == run("a", "small", "2") == ["a", "small", 0]
    assert run("b", "small", "1") == ["b", "small", 1]
    assert run("a", "large", "1") == ["a", "large", 2]


def test_a_context_that_cannot_be_stored_counts_by_its_labels():
    class Session:
        def __init__(self, user):
            self.user, self.lock = user, Lock()

    def node(state, runtime):
        return {"log": [runtime.context.user, next(runs)]}

    cache, runs = InMemoryCache(), count()
    results = [cached_result(cache, node, context=Session(user)) for user in "aba"]
    assert results == [["a", 0], ["b", 1], ["a", 0]]


def test_clearing_by_node():
    cache = InMemoryCache()
    for node in "ab":
        cache.set(node, b"key", b"1", None)
    cache.clear(["a"])
    assert [cache.get(node, b"key") for node in "ab"] == [None, b"1"]
    cache.clear()
    assert cache.get("b", b"key") is None


def test_a_key_ignores_the_order_of_dicts():
    assert default_cache_key([Query({"a": 1, 2: 3})], x=1, y=2) == default_cache_key(
        [Query({2: 3, "a": 1})], y=2, x=1
    )


def test_a_key_tells_types_apart():
    values = [
        1,
        1.0,
        True,
        "1",
        b"1",
        [1],
        (1,),
        {1},
        {1: 1},
        {True: 1},
        Query({}),
        {"options": {}},
    ]
    assert len(set(map(default_cache_key, values))) == len(values)
