"""Threads that LangGraph stored read the same on the engine, and go on to the same result."""

import os
import sqlite3
from collections import Counter
from contextlib import suppress
from random import Random
from types import SimpleNamespace

import pytest

pytest.importorskip("langgraph")

from langgraph import errors, func, runtime, types
from langgraph import graph as lg_graph
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from langgraph.config import get_stream_writer

import stepwire
from stepwire_langgraph import convert
from stepwire_langgraph.checkpoints import convert_thread
from tests.engine.random_graphs import Builder, Designer, Flaky, fingerprint

LANGGRAPH = SimpleNamespace(
    StateGraph=lg_graph.StateGraph,
    NodeError=errors.NodeError,
    task=func.task,
    get_stream_writer=get_stream_writer,
    **{
        name: getattr(types, name)
        for name in ("Command", "Overwrite", "RetryPolicy", "Send", "interrupt")
    },
)
FEATURES = (
    "parallel joins defer sends commands subgraphs interrupts breakpoints failures drains tasks "
    "overwrites retries handlers"
).split()
SEEDS = int(os.environ.get("SEEDS", "12"))
THREAD = {"configurable": {"thread_id": "t"}}
INPUT = {"log": ["in"], "hash": 1}


class CountingBuilder(Builder):
    def __init__(self, engine):
        super().__init__(engine, is_async=False)
        self.finished = Counter()

    def finish(self, node, state, found):
        result = super().finish(node, state, found)
        self.finished[node.name, fingerprint(node.name, state)] += 1
        return result


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def their_saver(request):
    if request.param == "memory":
        yield TheirSaver()
    elif request.param == "sqlite":
        savers = pytest.importorskip("langgraph.checkpoint.sqlite")
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        yield savers.SqliteSaver(connection)
        connection.close()
    else:
        savers = pytest.importorskip("langgraph.checkpoint.postgres")
        url = request.getfixturevalue("postgres").create_database()
        with savers.PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
            yield saver


def imported(theirs, target=None):
    """The graph, or its port, on the engine with the thread converted."""
    saver = stepwire.InMemorySaver()
    saver.save("t", list(convert_thread(target or theirs, theirs.checkpointer, "t")))
    return target.copy({"checkpointer": saver}) if target else convert(theirs, checkpointer=saver)


def advance(graph, world, *, is_ours):
    """One run, with an answer to each open question. False if the thread had ended."""
    state = graph.get_state(THREAD)
    if state.metadata and not state.tasks:
        return False
    answers = {item.id: f"to {item.value}" for item in state.interrupts}
    command = (stepwire if is_ours else types).Command(resume=answers) if answers else None
    world.control = (stepwire if is_ours else runtime).RunControl()
    with suppress(Flaky, errors.GraphDrained, stepwire.GraphDrained):
        input = command if state.metadata else INPUT
        graph.invoke(input, THREAD, control=world.control, durability="sync")
    return True


def finish(graph, world):
    assert any(not advance(graph, world, is_ours=True) for _ in range(300))
    return graph.get_state(THREAD).values


def questions(task):
    return [(item.id, item.value) for item in task.interrupts]


def seen(state):
    tasks = [
        # A task that was handed over shows its handler's questions, and on LangGraph its own.
        (task.id, task.name, task.result, bool(task.error) or questions(task))
        for task in state.tasks
    ]
    ids = [it and it["configurable"]["checkpoint_id"] for it in (state.config, state.parent_config)]
    return state.values, state.next, state.metadata, state.created_at, ids, tasks


def check_history(ours, theirs):
    expected = list(map(seen, theirs.get_state_history(THREAD)))
    assert list(map(seen, ours.get_state_history(THREAD))) == expected


def describe(seed):
    description = Designer(Random(seed), FEATURES).graph()
    for graph in description.walk():
        # Tasks that share a subgraph's state race, and a subgraph with none runs again.
        graph.checkpointer = None
    return description


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_graph_stopped_anywhere_gives_the_unbroken_result(seed, their_saver):
    description, unbroken = describe(seed), CountingBuilder(stepwire)
    expected = finish(unbroken.build(description, stepwire.InMemorySaver()), unbroken)
    world = CountingBuilder(LANGGRAPH)
    theirs = world.build(description, their_saver)
    for _ in range(Random(seed).randint(1, 6)):
        advance(theirs, world, is_ours=False)
    port = CountingBuilder(stepwire)
    port.failed, port.drained = world.failed.copy(), set(world.drained)
    port.finished = world.finished.copy()
    ours, ported = imported(theirs), imported(theirs, port.build(description, None))
    check_history(ours, theirs)
    assert (finish(ours, world), world.finished) == (expected, unbroken.finished)
    assert (finish(ported, port), port.finished) == (expected, unbroken.finished)
