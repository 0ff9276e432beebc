"""Streams that are read, left or cancelled, and savers that lag or fail."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepwire import (
    Command,
    InMemorySaver,
    Listener,
    MessagesState,
    StateGraph,
    ThreadBusyError,
    entrypoint,
    get_stream_writer,
    interrupt,
    task,
)
from tests.engine.programs._kit import THREAD, Log, chain, history, listed, logs
from tests.engine.savers import FailingSaver, HeldSaver, RecordingSaver


def abc(saver):
    return chain(StateGraph(Log), a=logs("a"), b=logs("b"), c=logs("c")).compile(saver)


def nested(node, saver=None):
    return chain(StateGraph(Log), inner=chain(StateGraph(Log), node=node).compile()).compile(saver)


async def test_events_leave_while_their_node_is_running():
    def node(state):
        get_stream_writer()("early")
        return {"x": heard.wait(10)}

    heard, options = threading.Event(), {"stream_mode": ["custom", "values"], "subgraphs": True}
    for _, mode, payload in nested(node).stream({}, **options):
        heard.set() if mode == "custom" else (blocking := payload)
    heard.clear()
    async for _, mode, payload in nested(node).astream({}, **options):
        heard.set() if mode == "custom" else (awaited := payload)
    assert blocking == awaited == {"log": [], "x": True}


def test_a_stream_advances_only_as_it_is_read():
    graph = abc(InMemorySaver())
    events = graph.stream({}, THREAD)
    assert history(graph) == []
    assert next(events) == {"a": {"log": ["a"]}}
    events.close()
    assert graph.get_state(THREAD).values == {"log": ["a"]}
    assert graph.invoke(None, THREAD) == {"log": ["a", "b", "c"]}


@pytest.mark.parametrize("how", ["cancel", "close"])
async def test_stopping_a_run_cancels_and_awaits_all_that_it_started(how):
    @task
    async def deep():
        try:
            get_stream_writer()("started")
            started.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def node(state):
        await deep()

    started, cleaned, others = asyncio.Event(), [], asyncio.all_tasks()
    graph = nested(node, InMemorySaver())
    if how == "cancel":
        run = asyncio.create_task(graph.ainvoke({}, THREAD))
        await started.wait()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
    else:
        events = graph.astream({}, THREAD, stream_mode="custom", subgraphs=True)
        await anext(events)
        await events.aclose()
    assert (cleaned, asyncio.all_tasks()) == ([True], others)
    assert graph.get_state(THREAD).tasks[0].error is None


def test_a_sync_node_whose_stream_was_closed_writes_nothing():
    def node(state, writer):
        writer("started")
        closed.wait(10)
        writer("unheard")
        ended.set()
        return {"x": 1}

    closed, ended, saver = threading.Event(), threading.Event(), RecordingSaver()
    graph = chain(StateGraph(Log), node=node).compile(saver)
    events = graph.stream({}, THREAD, stream_mode="custom")
    next(events)
    events.close()
    closed.set()
    assert ended.wait(10)
    assert graph.get_state(THREAD).next == ("node",)


async def test_an_abandoned_stream_does_not_block_the_next_run():
    graph = abc(InMemorySaver())
    async for _ in graph.astream({}, THREAD):
        break
    assert await graph.ainvoke(None, THREAD) == {"log": ["a", "b", "c"]}
    kept = graph.stream({}, THREAD)
    next(kept)
    assert graph.invoke(None, THREAD) == {"log": ["a", "b", "c"] * 2}
    with pytest.raises(ThreadBusyError, match="left unread"):
        next(kept)


def test_a_question_can_be_answered_while_its_stream_is_being_read():
    graph = nested(lambda state: {"x": interrupt("?")}, InMemorySaver())
    answered = [graph.invoke(Command(resume=1), THREAD) for _ in graph.stream({}, THREAD)]
    assert answered == [{"log": [], "x": 1}]


def test_print_mode_prints_without_yielding(capsys):
    assert len(list(abc(None).stream({}, stream_mode="custom", print_mode="updates"))) == 0
    assert capsys.readouterr().out.splitlines()[0] == "[updates] {'a': {'log': ['a']}}"


@pytest.mark.parametrize(
    "options", [{"stream_mode": "value"}, {"durability": "never"}, {"version": "v3"}, {"mode": 1}]
)
def test_a_bad_option_is_refused_before_anything_runs(options):
    graph = abc(InMemorySaver())
    with pytest.raises((ValueError, TypeError), match=r"value|never|v3|mode"):
        graph.invoke({}, THREAD, **options)
    assert history(graph) == []


async def test_a_host_hears_events_without_asking_for_them():
    heard = []
    listener = Listener(frozenset({"updates"}), True, lambda *event: heard.append(event))
    result = await nested(lambda s: interrupt("?"), InMemorySaver()).arun({}, THREAD, listener)
    assert (result.paused, [item.value for item in result.interrupts]) == (True, ["?"])
    assert [len(ns) for ns, _, _ in heard] == [1, 0]


async def test_each_listener_of_a_host_has_its_own_modes_and_depth():
    shallow, deep = [], []
    await nested(logs("node"), None).arun(
        {},
        {},
        Listener(frozenset({"updates"}), False, lambda ns, mode, _: shallow.append((ns, mode))),
        Listener(frozenset({"tasks"}), True, lambda ns, mode, _: deep.append((len(ns), mode))),
    )
    assert shallow == [((), "updates")]
    assert deep == [(0, "tasks"), (1, "tasks"), (1, "tasks"), (0, "tasks")]


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_a_step_of_one_task_takes_one_save(durability):
    saver = RecordingSaver()
    graph = abc(saver)
    graph.invoke({}, THREAD, durability=durability)
    assert len(saver.saves) == len(history(graph))
    assert [state.tasks[0].result for state in history(graph)[1:-1]] == [
        {"log": [name]} for name in "cba"
    ]


async def test_a_host_is_left_the_saves_that_no_step_has_to_wait_for():
    saver = HeldSaver()
    graph = chain(StateGraph(Log), node=logs("node")).compile(saver)
    run = asyncio.create_task(graph.arun({}, THREAD, host_settles=True))
    await asyncio.sleep(0)
    assert (run.done(), saver.held.qsize()) == (False, 2)
    saver.release()
    assert (await run).values == {"log": ["node"]}
    assert saver.held.qsize() == 2


def test_a_streamed_update_is_stored_before_it_is_read():
    graph = abc(InMemorySaver())
    logged = [graph.get_state(THREAD).values["log"] for _ in graph.stream({}, THREAD)]
    assert logged == [["a"], ["a", "b"], ["a", "b", "c"]]


def test_exit_durability_saves_once():
    saver = RecordingSaver()
    graph = nested(logs("node"), saver)
    graph.invoke({}, THREAD, durability="exit")
    assert [len(records) for _, records in saver.saves] == [1]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_what_a_resume_brings_is_stored_first_and_at_once(durability):
    saver = RecordingSaver()
    graph = nested(lambda state: {"x": [interrupt("?"), len(saver.saves)]}, saver)
    graph.invoke({}, THREAD, durability=durability)
    saver.saves.clear()
    command = Command(resume="yes", update={"log": ["also"]})
    assert graph.invoke(command, THREAD, durability=durability)["x"] == ["yes", 1]
    assert [record.ns for record in saver.saves[0][1]] == [""]


def test_a_blocking_run_returns_only_once_all_is_stored():
    saver = HeldSaver()
    graph = abc(saver)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(graph.invoke, {}, THREAD)
        while (
            (state := graph.get_state(THREAD)).next
            or len(state.values.get("log", ())) < 3
            or state.tasks
        ):
            assert not run.done()
            saver.release()
        assert run.result(10) == state.values


@pytest.mark.parametrize("through_future", [False, True])
@pytest.mark.parametrize("durability", ["sync", "async"])
@pytest.mark.parametrize("good_saves", range(9))
async def test_a_failing_saver_fails_the_run(good_saves, durability, through_future):
    saver = FailingSaver(good_saves, through_future=through_future)
    graph = abc(saver)
    with pytest.raises(OSError, match="disk full"):
        await listed(graph.astream({}, THREAD, durability=durability))
    saver.good_saves = 100
    assert graph.invoke(None if good_saves else {}, THREAD) == {"log": ["a", "b", "c"]}


def test_a_saver_that_fails_is_not_the_nodes_failure():
    ran, saver = [], FailingSaver(3, through_future=False)
    builder = chain(StateGraph(Log), node=logs("node")).set_node_defaults(error_handler=ran.append)
    with pytest.raises(OSError, match="disk full"):
        list(builder.compile(saver).stream({}, THREAD))
    assert not ran


def test_threads_run_side_by_side_on_one_graph():
    double = task(lambda number: number * 2)

    @entrypoint(checkpointer=InMemorySaver())
    def total(number, previous):
        return (previous or 0) + double(number).result()

    def converse(number):
        return [total.invoke(number, {"configurable": {"thread_id": number}}) for _ in range(20)][
            -1
        ]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(converse, range(16))) == [40 * number for number in range(16)]


def test_a_batch_tells_a_result_from_a_failure_and_refuses_no_concurrency():
    explain = entrypoint()(lambda text: ValueError(text))  # noqa: PLW0108 (it needs a signature)
    assert [str(error) for error in explain.batch(["a", "b"])] == ["a", "b"]
    with pytest.raises(ValueError, match="max_concurrency"):
        explain.batch(["a"], {"max_concurrency": 0})


def test_a_message_that_a_resume_brings_keeps_its_id():
    builder = chain(StateGraph(MessagesState), ask=lambda _: interrupt(interrupt("?")))
    graph = builder.compile(InMemorySaver())
    graph.invoke({"messages": []}, THREAD)
    update = {"messages": ["one", {"role": "user", "content": "two"}]}
    returned = graph.invoke(Command(resume="yes", update=update), THREAD)["messages"]
    assert graph.get_state(THREAD).values["messages"] == returned


def test_importing_the_engine_loads_no_heavy_library():
    script = "import stepwire, sys; print(*sys.modules); from stepwire import *"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "langchain_core", "langgraph", "decimal", "stepwire.store"} & set(
        loaded
    )
