"""One suite for every place that keeps checkpoints."""

import operator
import random
from concurrent.futures import Future
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest

from stepwire import START, Command, InMemorySaver, Record, Send, Span, StateGraph, interrupt
from stepwire_server.storage.sql_saver import SqlSaver


@pytest.fixture(scope="module", params=["memory", "sqlite", "postgres"])
def saver(request, tmp_path_factory):
    if request.param == "memory":
        yield InMemorySaver()
        return
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").create_database()
    else:
        url = f"sqlite:///{tmp_path_factory.mktemp('saver')}/checkpoints.db"
    with SqlSaver(url) as opened:
        yield opened


@pytest.fixture
def thread():
    return f"{uuid4()}/é\0"


def resolved(reply):
    return reply.result() if isinstance(reply, Future) else reply


def test_a_later_record_replaces_an_earlier_one(saver, thread):
    saver.save(thread, [Record("", "1", "", b"\0checkpoint"), Record("", "1", "task", b"paused")])
    resolved(saver.save(thread, [Record("", "1", "task", b"done")]))
    assert sorted(resolved(saver.load(thread, Span("")))) == [
        ("", "1", "", b"\0checkpoint"),
        ("", "1", "task", b"done"),
    ]


def test_threads_are_kept_and_deleted_apart(saver, thread):
    for name in (thread, f"{thread}2"):
        resolved(saver.save(name, [Record("", "1", "", name.encode())]))
    saver.delete_thread(thread)
    assert resolved(saver.load(thread, Span(""))) == []
    assert [record.data for record in resolved(saver.load(f"{thread}2", Span("")))] == [
        f"{thread}2".encode()
    ]


@pytest.mark.parametrize("seed", range(5))
def test_any_span_gives_exactly_its_records_however_they_were_batched(saver, thread, seed):
    choose, written, batch = random.Random(seed), {}, []
    for number in range(60):
        ns, own = choose.choice(["", "inner:1"]), f"{number:03}"
        batch.append(Record(ns, own, "", choose.randbytes(choose.choice([1, 400]))))
        known = [key for key in [*written, *(record[:3] for record in batch)] if not key[2]]
        for ns, own, _ in choose.choices(known[-choose.choice([2, 60]) :], k=choose.randrange(3)):
            batch.append(Record(ns, own, choose.choice("ab"), choose.randbytes(8)))
            if choose.random() < 0.4 or number == 59:
                resolved(saver.save(thread, batch))
                written |= {record[:3]: record for record in batch}
                batch = []
    for _ in range(60):
        oldest, newest = (choose.choice([None, f"{choose.randrange(60):03}"]) for _ in range(2))
        span = Span(
            choose.choice(["", "inner:1"]),
            oldest,
            newest,
            choose.choice([None, 1, 7]),
            choose.random() < 0.7,
        )
        ids = sorted(
            {
                own
                for ns, own, _ in written
                if ns == span.ns and (oldest or "") <= own <= (newest or "999")
            }
        )
        ids = ids[-span.limit :] if span.limit else ids
        expected = [
            record
            for record in written.values()
            if record.ns == span.ns
            and record.checkpoint_id in ids
            and (span.with_steps or not record.task_id)
        ]
        assert sorted(resolved(saver.load(thread, span))) == sorted(expected)


class State(TypedDict):
    notes: Annotated[list, operator.add]


def asking_graph(saver):
    inner = StateGraph(State).add_node("ask", lambda state: {"notes": [interrupt(state["notes"])]})
    return (
        StateGraph(State)
        .add_node("inner", inner.add_edge(START, "ask").compile())
        .add_conditional_edges(START, lambda _: [Send("inner", {"notes": [name]}) for name in "ab"])
        .compile(saver)
    )


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
async def test_a_graph_pauses_blocking_and_resumes_async(saver, thread, durability):
    graph, config = asking_graph(saver), {"configurable": {"thread_id": thread}}
    odd = {(1, 2): {2**70, b"\0"}, "text": "\ud800" * 300}
    first, second = graph.invoke({"notes": [odd]}, config, durability=durability)["__interrupt__"]
    answers = Command(resume={first.id: 1, second.id: 2})
    done = await graph.ainvoke(answers, config, durability=durability)
    assert done == {"notes": [odd, "a", 1, "b", 2]}
    history = list(graph.get_state_history(config))
    assert [state.values for state in history[:2]] == [done, {"notes": [odd]}]
    assert [state async for state in graph.aget_state_history(config)] == history


def test_no_save_builds_on_one_that_was_lost(postgres):
    url = postgres.create_database()
    with SqlSaver(url) as saver:
        postgres.sql(url, "ALTER TABLE stepwire_records ADD CHECK (newest_id <> '2')")
        saves = [saver.save("chat", [Record("", own, "", b"")]) for own in "123"]
        assert [save.exception() is None for save in saves] == [True, False, False]
        assert saver.save("chat", [Record("", "4", "", b"")]).exception()
        assert saver.load("chat", Span("")).result() == [("", "1", "", b"")]
        assert saver.save("chat", [Record("", "5", "", b"")]).exception() is None
