"""A task's id, which is its idempotency key, outlives a checkpoint that a crash loses."""

from typing import TypedDict

import pytest

from stepwire import START, InMemorySaver, Span, StateGraph, get_runtime, task
from tests.engine.savers import RecordingSaver

CONFIG = {"configurable": {"thread_id": "1"}, "run_id": "the run"}


class State(TypedDict):
    count: int


def keyed_graph(keys, saver):
    @task
    def call():
        note(None)

    def note(_):
        keys.append(get_runtime().execution_info.task_id)

    inner = StateGraph(State).add_sequence([("x", note), ("y", note)]).add_edge(START, "x")
    nodes = [("a", note), ("b", lambda _: call().result()), ("c", inner.compile()), ("d", note)]
    return StateGraph(State).add_sequence(nodes).add_edge(START, "a").compile(saver)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_keys_are_the_same_whichever_saves_are_lost(durability):
    keys, whole = [], RecordingSaver()
    keyed_graph(keys, whole).invoke({"count": 0}, CONFIG, durability=durability)
    assert len(set(keys)) == 5
    for kept in range(len(whole.saves)):
        again, saver = [], whole.crashed_after(kept)
        input = None if saver.load("1", Span("")) else {"count": 0}
        keyed_graph(again, saver).invoke(input, CONFIG, durability=durability)
        assert again == keys[len(keys) - len(again) :]


def test_another_run_and_a_fork_have_keys_of_their_own():
    keys = []
    graph = keyed_graph(keys, InMemorySaver())
    graph.invoke({"count": 0}, CONFIG)
    start = next(state for state in graph.get_state_history(CONFIG) if state.next == ("a",))
    graph.invoke({"count": 0}, CONFIG)
    graph.invoke(None, start.config | {"run_id": "the run"})
    assert len(set(keys)) == 15
