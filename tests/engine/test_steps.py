"""The superstep: what runs together, what it sees, and how it ends."""

import asyncio
import contextvars
import threading
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, ValidationError

from stepwire import (
    END,
    START,
    CodecError,
    Command,
    GraphDrained,
    GraphRecursionError,
    InMemorySaver,
    InvalidGraphError,
    InvalidUpdateError,
    NodeTimeoutError,
    RetryPolicy,
    RunControl,
    Send,
    StateGraph,
    TimeoutPolicy,
    failed_node,
    get_runtime,
    interrupt,
    is_invalid_resume,
    task,
)
from tests.engine.programs._kit import THREAD, Log, chain, history, logs
from tests.engine.savers import RecordingSaver

AT_ONCE = RetryPolicy(initial_interval=0)


def parallel(**nodes):
    builder = StateGraph(Log)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


def spread(node, width):
    builder = StateGraph(Log).add_node("node", node)
    return builder.set_conditional_entry_point(lambda s: [Send("node", n) for n in range(width)])


async def call(graph, is_async, *args, **kwargs):
    return await graph.ainvoke(*args, **kwargs) if is_async else graph.invoke(*args, **kwargs)


both_ways = pytest.mark.parametrize("is_async", [False, True])


@both_ways
async def test_two_fetches_overlap_and_are_answered_once(is_async):
    together, seen = threading.Barrier(2), []

    def fetch(result):
        return lambda state: (together.wait(10), {"log": [result]})[1]

    builder = chain(StateGraph(Log), classify=logs("classified")).add_node("respond", seen.append)
    for name, result in {"fetch_weather": "sunny", "fetch_news": "calm"}.items():
        builder.add_node(name, fetch(result)).add_edge("classify", name).add_edge(name, "respond")
    graph = builder.compile(InMemorySaver())
    await call(graph, is_async, {}, THREAD)
    assert seen == [{"log": ["classified", "calm", "sunny"]}]
    assert graph.get_state(THREAD).metadata["step"] == 3


@both_ways
async def test_hundreds_of_sync_nodes_can_wait_at_once(is_async):
    together = threading.Barrier(200)
    graph = spread(lambda n: (together.wait(30), {"log": [n]})[1], 200).compile()
    assert (await call(graph, is_async, {}))["log"] == list(range(200))


async def test_max_concurrency_bounds_a_step():
    async def node(n):
        running.add(n)
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(n)

    running, counts = set(), []
    await spread(node, 10).compile().ainvoke({}, {"max_concurrency": 3})
    assert (max(counts), len(counts)) == (3, 10)


def test_a_lone_sync_node_runs_on_the_callers_thread_unless_it_streams():
    graph = parallel(node=lambda state: {"x": threading.get_ident()}).compile()
    assert graph.invoke({})["x"] == threading.get_ident()
    [(_, update)] = graph.stream({}, stream_mode=["updates", "custom"])
    assert update["node"]["x"] != threading.get_ident()


@both_ways
async def test_a_sync_node_may_start_an_event_loop(is_async):
    inner = parallel(a=logs("a"), b=logs("b")).compile()
    graph = parallel(node=lambda state: asyncio.run(inner.ainvoke(state))).compile()
    run = graph.ainvoke({}) if is_async else asyncio.to_thread(graph.invoke, {})
    assert await run == {"log": ["a", "b"]}


@both_ways
async def test_a_node_sees_the_callers_context_variables_and_leaks_none(is_async):
    def node(state):
        seen = variable.get()
        variable.set("node's")
        return {"log": [seen]}

    variable = contextvars.ContextVar("variable")
    variable.set("caller's")
    graph = parallel(a=node, b=node).add_node("c", node).add_edge("a", "c").compile()
    assert (await call(graph, is_async, {}))["log"] == ["caller's"] * 3
    assert variable.get() == "caller's"


def test_two_writes_to_a_key_without_a_reducer_are_refused():
    graph = parallel(a=lambda s: {"x": 1}, b=lambda s: {"x": 2}).compile(InMemorySaver())
    with pytest.raises(InvalidUpdateError, match=r"'x'.*reducer"):
        graph.invoke({"x": 0}, THREAD)
    assert graph.get_state(THREAD).values["x"] == 0


def test_updates_that_belong_to_no_task_add_up():
    graph = parallel(ask=lambda state: interrupt("?") and None).compile(InMemorySaver())
    graph.invoke({}, THREAD)
    graph.invoke(Command(update={"log": [1], "x": 1}), THREAD)
    answer = Command(update={"log": [2], "x": 2}, resume=True)
    assert graph.invoke(answer, THREAD) == {"log": [1, 2], "x": 2}


def test_the_recursion_error_says_how_to_raise_the_limit():
    graph = parallel(node=logs("again")).add_edge("node", "node").compile()
    with pytest.raises(GraphRecursionError, match="recursion_limit"):
        graph.invoke({}, {"recursion_limit": 5})


def test_a_graph_that_has_just_finished_is_not_drained():
    control = RunControl()
    graph = parallel(node=lambda state: control.request_drain()).compile()
    assert graph.invoke({"x": 1}, control=control)["x"] == 1


def test_a_drain_reaches_a_subgraph_and_cuts_no_node_short():
    def drain(state):
        control.request_drain("deploy")
        return {"log": ["finished"]}

    control, inner = RunControl(), chain(StateGraph(Log), drain=drain, b=logs("b")).compile()
    graph = parallel(inner=inner).compile(InMemorySaver())
    with pytest.raises(GraphDrained, match="deploy"):
        graph.invoke({}, THREAD, control=control)
    state = graph.get_state(THREAD, subgraphs=True)
    assert (state.interrupts, state.tasks[0].state.next) == ((), ("b",))
    assert graph.invoke(None, THREAD)["log"] == ["finished", "b"]


async def test_a_failure_cancels_the_running_siblings_and_keeps_the_finished():
    async def quiet(state):
        ran.append("quiet")

    async def slow(state):
        try:
            await fixed.wait()
        except asyncio.CancelledError:
            ran.append("cancelled")
            raise

    async def broken(state):
        await asyncio.sleep(0)
        if not fixed.is_set():
            raise ValueError

    ran, fixed = [], asyncio.Event()
    graph = parallel(quiet=quiet, slow=slow, broken=broken).compile(InMemorySaver())
    with pytest.raises(ValueError) as caught:
        await graph.ainvoke({}, THREAD)
    assert (failed_node(caught.value), ran) == ("broken", ["quiet", "cancelled"])
    fixed.set()
    await graph.ainvoke(None, THREAD)
    assert ran == ["quiet", "cancelled"]


def test_the_hand_over_to_a_handler_survives_a_crash():
    def broken(state):
        ran.append("broken")
        raise ValueError("cause")

    ran, saver = [], RecordingSaver()
    builder = StateGraph(Log).add_edge(START, "broken")
    builder.add_node(broken, error_handler=lambda state, error: {"log": [str(error.error)]})
    builder.compile(saver).invoke({}, THREAD)
    restarted = builder.compile(saver.crashed_after(len(saver.saves) - 2))
    assert restarted.invoke(None, THREAD)["log"] == ["ValueError('cause')"]
    assert ran == ["broken"]


@pytest.mark.parametrize("wrap", [lambda node: node, lambda node: lambda s: task(node)(s).result()])
def test_a_tasks_id_is_the_same_on_each_retry_and_resume(wrap):
    def node(state):
        ids.append(get_runtime().execution_info.task_id)
        if len(ids) < 5:
            raise ConnectionError

    ids, builder = [], parallel(node=wrap(node)).set_node_defaults(retry_policy=AT_ONCE)
    graph = builder.compile(InMemorySaver())
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD)
    graph.invoke(None, THREAD)
    graph.invoke({}, THREAD)
    assert ids[:5] == ids[:1] * 5 != ids[1:]


def test_backoff_grows_to_its_cap_with_jitter():
    policy = RetryPolicy(initial_interval=1, max_interval=5)
    assert [int(policy.delay(failures)) for failures in (1, 2, 3, 4, 10_000)] == [1, 2, 4, 5, 5]
    assert policy.delay(1) != policy.delay(1)


@both_ways
async def test_a_sync_node_that_timed_out_runs_on_unheard(is_async):
    def node(state, runtime):
        if runtime.execution_info.node_attempt == 1:
            release.wait(10)
            ended.set()
            return {"log": ["late"]}
        release.set()
        ended.wait(10)
        return {"log": ["in time"]}

    release, ended = threading.Event(), threading.Event()
    retry = RetryPolicy(initial_interval=0, max_attempts=20, retry_on=NodeTimeoutError)
    graph = parallel(node=node).set_node_defaults(timeout=0.2, retry_policy=retry).compile()
    assert (await call(graph, is_async, {}))["log"] == ["in time"]


async def test_heartbeats_put_off_the_idle_timeout_but_not_the_run_timeout():
    async def node(state, runtime):
        while True:
            runtime.heartbeat()
            await asyncio.sleep(0)

    timeout = TimeoutPolicy(idle_timeout=0.25, run_timeout=0.4)
    with pytest.raises(NodeTimeoutError, match="run timeout"):
        await parallel(node=node).set_node_defaults(timeout=timeout).compile().ainvoke({})


def test_a_value_that_cannot_be_stored_is_refused_with_its_key_and_type():
    graph = parallel(node=lambda state: {"x": threading.Lock()}).compile(InMemorySaver())
    with pytest.raises(CodecError, match=r"'x'.*lock"):
        graph.invoke({"x": 1}, THREAD)
    assert [state.next for state in history(graph)] == [("node",), (START,)]


def test_the_input_is_copied_but_not_its_opaque_objects():
    client, graph = threading.Lock(), parallel(node=lambda state: None).compile()
    input = {"x": SimpleNamespace(client=client)}
    output = graph.invoke(input)
    assert output["x"] is not input["x"]
    assert output["x"].client is client


def test_a_refused_answer_is_neither_retried_nor_handled_nor_kept():
    class Verdict(BaseModel):
        approved: bool

    inner = parallel(ask=lambda state: {"x": interrupt("?", response_schema=Verdict).approved})
    builder = parallel(inner=inner.compile())
    builder.set_node_defaults(
        error_handler=logs("no"), retry_policy=RetryPolicy(retry_on=Exception)
    )
    graph = builder.compile(InMemorySaver())
    paused = graph.invoke({}, THREAD)
    with pytest.raises(ValidationError) as caught:
        graph.invoke(Command(resume={"approved": "perhaps"}), THREAD)
    assert is_invalid_resume(caught.value)
    assert graph.invoke(None, THREAD) == paused
    assert graph.invoke(Command(resume={"approved": True}), THREAD) == {"log": [], "x": True}


def test_an_answer_that_led_to_a_failure_can_be_replaced():
    graph = parallel(node=lambda state: {"x": 1 // interrupt("?")}).compile(InMemorySaver())
    graph.invoke({}, THREAD)
    with pytest.raises(ZeroDivisionError):
        graph.invoke(Command(resume=0), THREAD)
    assert graph.invoke(Command(resume=1), THREAD)["x"] == 1


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_an_edit_that_mends_a_failure_reaches_the_failed_node(in_subgraph):
    read = task(lambda x: x)
    builder = parallel(node=lambda state: {"x": 1 // read(state["x"]).result()})
    graph = (parallel(inner=builder.compile()) if in_subgraph else builder).compile(InMemorySaver())
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"x": 0}, THREAD)
    graph.update_state(THREAD, {"x": 1})
    assert graph.invoke(None, THREAD)["x"] == 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph: graph.add_edge("a", "b"), "`b`, from `a`. Add it with add_node"),
        (lambda graph: graph.add_edge(["a", "b"], END), "'b'. Add it with add_node"),
        (lambda graph: graph.add_node("b", logs("b"), destinations=["c"]), "`c`, from `b`"),
        (lambda graph: graph.add_node("b", StateGraph(Log)), r"`b`.*compile\(\) first"),
        (lambda graph: graph.add_node("a", logs("a")), "`a` already present. Give"),
    ],
)
def test_a_bad_graph_is_refused_with_the_node_and_the_fix(mistake, message):
    with pytest.raises(InvalidGraphError, match=message):
        mistake(parallel(a=logs("a"))).compile()
