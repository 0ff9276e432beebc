"""An answer, or a stored result, reaches only the code that it belongs to, in any order."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from itertools import count

import anyio
import msgpack
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import tool

from stepwire import (
    Command,
    InMemorySaver,
    MessagesState,
    RecentStates,
    StateGraph,
    ToolNode,
    entrypoint,
    interrupt,
    task,
)
from tests.engine.programs._kit import THREAD, Log, chain

ACTIONS = ["refund", "delete", "archive"]


def as_node(node):
    return chain(StateGraph(Log), node=node)


def in_subgraph(node):
    return as_node(as_node(node).compile())


def in_task(node):
    call = task(node)

    async def caller(state):
        return await call(state)

    return as_node(caller)


@pytest.fixture(params=[as_node, in_subgraph, in_task])
def saved(request):
    return lambda node: request.param(node).compile(InMemorySaver())


async def answer_all(graph, most=10):
    """Answer each question with its own text, until the run ends."""
    output = await graph.ainvoke({}, THREAD)
    for _ in range(most):
        if "__interrupt__" not in output:
            return output["log"]
        answers = {item.id: f"yes to {item.value}" for item in output["__interrupt__"]}
        output = await graph.ainvoke(Command(resume=answers), THREAD)
    raise AssertionError("The run keeps asking.")


def orders():
    """Another order of the actions for each time that a node runs."""
    return (ACTIONS[turn % 3 :] + ACTIONS[: turn % 3] for turn in count())


def ask(action):
    return action, interrupt(action)


def in_turn(order, act):
    """A blocking function whose calls, on any threads, take place in that order."""
    turns = {action: threading.Event() for action in (*order, None)}
    turns[order[0]].set()

    def call(action):
        turns[action].wait()
        try:
            return act(action)
        finally:
            turns[[*order, None][order.index(action) + 1]].set()

    return call


async def by_gather(order, act):
    async def call(action):
        for _ in range(order.index(action)):
            await asyncio.sleep(0)
        return act(action)

    return await asyncio.gather(*map(call, ACTIONS))


async def by_tasks_awaited_in_turn(order, act):
    async def call(action):
        return act(action)

    started = {action: asyncio.create_task(call(action)) for action in order}
    try:
        return [await started[action] for action in ACTIONS]
    finally:
        await asyncio.gather(*started.values(), return_exceptions=True)


async def by_completion(order, act):
    with ThreadPoolExecutor(1) as pool:
        jobs = [pool.submit(str, action) for action in order]
        return [act(job.result()) for job in sorted(as_completed(jobs), key=jobs.index)]


async def by_to_thread(order, act):
    call = in_turn(order, act)
    others = [asyncio.create_task(asyncio.to_thread(call, action)) for action in ACTIONS[1:]]
    try:
        return [await asyncio.to_thread(call, ACTIONS[0]), *await asyncio.gather(*others)]
    finally:
        await asyncio.gather(*others, return_exceptions=True)


def by_pool(order, act):
    call = in_turn(order, act)
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(copy_context().run, call, action) for action in ACTIONS]
    return [job.result() for job in jobs]


def by_runnables(order, act):
    call = in_turn(order, act)
    steps = {action: lambda _, action=action: call(action) for action in ACTIONS}
    return list(RunnableParallel(steps).invoke(None).values())


def by_a_loop_of_its_own(order, act):
    return asyncio.run(by_gather(order, act))


async def by_a_pool_on_a_thread(order, act):
    return await asyncio.to_thread(by_pool, order, act)


async def by_runnables_in_a_runnable(order, act):
    return await RunnableLambda(lambda _: by_runnables(order, act)).ainvoke(None)


async def by_a_task_group(order, act):
    async def call(action):
        return act(action)

    async with asyncio.TaskGroup() as group:
        started = [group.create_task(call(action)) for action in order]
    return [item.result() for item in started]


async def by_an_anyio_group(order, act):
    results = []

    async def call(action):
        results.append(act(action))

    async with anyio.create_task_group() as group:
        for action in order:
            group.start_soon(call, action)
    return results


WAYS = [
    by_gather,
    by_tasks_awaited_in_turn,
    by_completion,
    by_to_thread,
    by_a_pool_on_a_thread,
    by_runnables_in_a_runnable,
    by_a_task_group,
    by_an_anyio_group,
]
BLOCKING_WAYS = [by_pool, by_runnables, by_a_loop_of_its_own]


def node_that(way, act):
    order = orders()

    async def node(state):
        return {"log": await way(next(order), act)}

    return node if way in WAYS else lambda state: {"log": way(next(order), act)}


@pytest.mark.parametrize("way", WAYS + BLOCKING_WAYS)
async def test_concurrent_questions_each_get_their_own_answer(saved, way):
    log = await answer_all(saved(node_that(way, ask)))
    assert dict(log) == {action: f"yes to {action}" for action in ACTIONS}


@pytest.mark.parametrize("way", WAYS + BLOCKING_WAYS)
async def test_concurrent_subgraphs_each_go_on_with_their_own_call(way):
    inner = as_node(lambda state: {"log": [interrupt(state["log"][0])]}).compile()
    node = node_that(way, lambda action: (action, inner.invoke({"log": [action]})["log"][-1]))
    log = await answer_all(as_node(node).compile(InMemorySaver()))
    assert dict(log) == {action: f"yes to {action}" for action in ACTIONS}


async def test_the_state_shows_a_concurrent_subgraph_that_waits():
    inner = as_node(lambda state: interrupt("?")).compile()

    async def node(state):
        await asyncio.gather(inner.ainvoke({"x": 1}))

    graph = as_node(node).compile(InMemorySaver())
    await graph.ainvoke({}, THREAD)
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.values["x"] == 1


def shouting_twice(saver):
    """An entrypoint whose calls of one task come in another order after its question."""
    order, ran = orders(), []

    @task
    async def shout(action, client):
        ran.append(action)
        return action.upper()

    @entrypoint(checkpointer=saver)
    async def flow(varies):
        turn = next(order) if varies else ACTIONS

        async def call(action):
            for _ in range(turn.index(action)):
                await asyncio.sleep(0)
            return await shout(action, {"lock": threading.Lock()})

        shouts = await asyncio.gather(*map(call, ACTIONS))
        return interrupt("ok?") and shouts

    return flow, ran


async def test_concurrent_calls_of_one_task_keep_their_results():
    flow, ran = shouting_twice(InMemorySaver())
    await flow.ainvoke(True, THREAD)
    assert await flow.ainvoke(Command(resume=True), THREAD) == ["REFUND", "DELETE", "ARCHIVE"]
    assert sorted(ran) == sorted(ACTIONS)


class FormatOneSaver(InMemorySaver):
    """Stores checkpoints without the mark that came after format 1."""

    recent = RecentStates(capacity=0)

    def save(self, thread_id, records):
        super().save(
            thread_id,
            [
                item if item.task_id else item._replace(data=_unmarked(item.data))
                for item in records
            ],
        )


def _unmarked(data):
    *fields, changes = msgpack.unpackb(data)
    changes.pop("__by_content__", None)
    return msgpack.packb([*fields, changes])


async def test_a_step_of_format_1_still_finds_its_concurrent_calls():
    flow, ran = shouting_twice(FormatOneSaver())
    flow.interrupt_before_nodes = ["flow"]  # So that its step is read back before it runs.
    for input in (False, None):
        await flow.ainvoke(input, THREAD)
    await flow.ainvoke(Command(resume=1), THREAD)
    assert ran == ACTIONS
    [steps] = flow.checkpointer._threads["1"].values()
    assert {":flow|0:shout", ":flow|2:shout"} <= next(iter(steps.records.values())).keys()


def stamped():
    stamps = count()
    return lambda: [interrupt(f"ok at {next(stamps)}?") and number for number in (1, 2)]


async def directly(ask):
    return ask()


async def through_a_tool(ask):
    @tool
    async def asking() -> list:
        """Ask."""
        return ask()

    return await asking.ainvoke({})


async def through_a_sync_tool(ask):
    return await tool("asking", description="Ask.")(lambda: ask()).ainvoke({})  # noqa: PLW0108


async def through_a_chain(ask):
    return await (RunnableLambda(lambda _: None) | (lambda _: ask())).ainvoke(None)


async def on_a_thread(ask):
    return await asyncio.to_thread(ask)


async def with_a_timeout(ask):
    return await asyncio.wait_for(directly(ask), 60)


async def on_a_thread_after_a_fan_out(ask):
    await asyncio.gather(asyncio.sleep(0))
    return await asyncio.to_thread(ask)


async def through_a_streamed_chain(ask):
    return [chunk async for chunk in RunnableLambda(lambda _: ask()).astream(None)][0]  # noqa: RUF015


@pytest.mark.parametrize(
    "way",
    [
        directly,
        through_a_tool,
        through_a_sync_tool,
        through_a_chain,
        through_a_streamed_chain,
        on_a_thread,
        on_a_thread_after_a_fan_out,
        with_a_timeout,
    ],
)
async def test_a_sequential_question_takes_its_answer_though_its_text_changes(saved, way):
    ask = stamped()

    async def node(state):
        return {"log": await way(ask)}

    assert await answer_all(saved(node), most=3) == [1, 2]


async def test_so_does_that_of_a_sync_node(saved):
    ask = stamped()
    assert await answer_all(saved(lambda state: {"log": ask()}), most=3) == [1, 2]


async def test_a_concurrent_question_whose_text_has_changed_is_asked_again():
    ask = stamped()

    async def node(state):
        await asyncio.gather(directly(ask))

    graph = as_node(node).compile(InMemorySaver())
    await graph.ainvoke({}, THREAD)
    [again] = (await graph.ainvoke(Command(resume=True), THREAD))["__interrupt__"]
    assert again.value == "ok at 1?"


async def test_one_text_from_two_functions_is_two_questions():
    async def refund():
        return interrupt("ok?")

    async def delete():
        return interrupt("ok?")

    turns = iter([(refund, delete), (delete, refund), (delete, refund)])

    async def node(state):
        turn = next(turns)
        answers = await asyncio.gather(*(function() for function in turn))
        return {"log": sorted(zip([item.__name__ for item in turn], answers, strict=True))}

    graph = as_node(node).compile(InMemorySaver())
    for input in ({}, Command(resume="first"), Command(resume="second")):
        output = await graph.ainvoke(input, THREAD)
    assert output["log"] == [("delete", "second"), ("refund", "first")]


@pytest.mark.parametrize("way", [directly, through_a_tool, with_a_timeout])
async def test_a_sync_node_that_runs_one_coroutine_is_sequential(way):
    ask = stamped()
    graph = as_node(lambda state: {"log": asyncio.run(way(ask))}).compile(InMemorySaver())
    assert await answer_all(graph, most=3) == [1, 2]


async def test_one_question_after_a_loop_by_completion_is_sequential(saved):
    stamps = count()

    async def node(state):
        for job in asyncio.as_completed([asyncio.sleep(0)]):
            await job
        return {"log": [interrupt(next(stamps))]}

    assert await answer_all(saved(node), most=2) == ["yes to 0"]


async def test_tasks_that_are_awaited_with_a_timeout_are_concurrent():
    early = iter([[], ["refund"], ["refund"], ["refund"]])

    async def node(state):
        turns = {action: asyncio.Event() for action in ACTIONS[:2]}

        async def call(action):
            await turns[action].wait()
            return ask(action)

        started = {action: asyncio.create_task(call(action)) for action in turns}
        try:
            for action in next(early):
                turns[action].set()
            await asyncio.sleep(0)
            log = []
            for action, turn in turns.items():
                turn.set()
                log.append(await asyncio.wait_for(started[action], 60))
            return {"log": log}
        finally:
            for item in started.values():
                item.cancel()

    log = await answer_all(as_node(node).compile(InMemorySaver()))
    assert dict(log) == {action: f"yes to {action}" for action in ACTIONS[:2]}


async def test_concurrent_subgraphs_that_share_a_new_message_take_their_answers():
    def asking(name):
        steps = {name: lambda _: {"messages": [("ai", interrupt(name))]}}
        return chain(StateGraph(MessagesState), **steps).compile()

    graphs = [asking("refund"), asking("delete")]

    async def node(state):
        input = {"messages": [HumanMessage("Go")]}
        outputs = await asyncio.gather(*(graph.ainvoke(input) for graph in graphs))
        return {"log": [output["messages"][-1].content for output in outputs]}

    log = await answer_all(as_node(node).compile(InMemorySaver()))
    assert log == ["yes to refund", "yes to delete"]


async def test_concurrent_subgraphs_with_one_input_are_told_apart():
    graphs = {
        action: chain(StateGraph(Log), **{action: lambda _, a=action: {"log": [ask(a)]}}).compile()
        for action in ACTIONS
    }
    node = node_that(by_gather, lambda action: graphs[action].invoke({})["log"][0])
    log = await answer_all(as_node(node).compile(InMemorySaver()))
    assert log == [(action, f"yes to {action}") for action in ACTIONS]


class Job:
    """It can't be stored."""

    def __init__(self, action):
        self.action, self._made = action, object()

    def __call__(self):
        return self.action


@pytest.mark.parametrize("job_for", [Job, lambda action: Job(action).__call__])
async def test_concurrent_tasks_are_told_apart_by_arguments_that_cannot_be_stored(job_for):
    order, run = orders(), task(lambda job: job())

    async def node(state):
        results = await asyncio.gather(*await by_gather(next(order), lambda a: run(job_for(a))))
        return interrupt("ok?") and {"log": results}

    assert await answer_all(as_node(node).compile(InMemorySaver())) == ACTIONS


async def test_a_forgiving_tool_node_lets_the_questions_of_a_task_group_through():
    async def work() -> str:
        """Work."""
        return str(await by_a_task_group(ACTIONS[:1], ask))

    async def node(state):
        calls = [{"name": "work", "args": {}, "id": "1", "type": "tool_call"}]
        output = await ToolNode([work], handle_tool_errors=True).ainvoke(calls)
        return {"log": [output["messages"][0].content]}

    [result] = await answer_all(as_node(node).compile(InMemorySaver()))
    assert "yes to refund" in result


async def test_a_failure_beside_a_question_in_a_task_group_fails_the_node():
    node = node_that(by_a_task_group, lambda action: ask(action) if action == "refund" else 1 / 0)
    with pytest.raises(ExceptionGroup):
        await as_node(node).compile(InMemorySaver()).ainvoke({}, THREAD)
