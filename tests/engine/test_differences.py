"""Where Stepwire differs from LangGraph on purpose, wherever the node in question stands."""

import asyncio
import operator
import traceback
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, ValidationError

import stepwire
from stepwire import (
    END,
    START,
    Command,
    GraphChangedError,
    InMemorySaver,
    InvalidUpdateError,
    RetryPolicy,
    RunControl,
    Send,
    StateGraph,
    ThreadBusyError,
    UnknownInterruptError,
    UntrackedValue,
    interrupt,
    task,
)
from tests.engine.programs._kit import THREAD, Log, before, chain, history, logs
from tests.engine.savers import HeldSaver, RecordingSaver


def as_node(node):
    return chain(StateGraph(Log), node=node)


def in_subgraph(node):
    return as_node(as_node(node).compile())


def in_called_subgraph(node):
    inner = in_subgraph(node).compile()
    return as_node(lambda state: {"log": inner.invoke({"x": 0})["log"]})


def in_task(node):
    call = task(node)
    return as_node(lambda state: call(state).result())


def under_send(node):
    builder = StateGraph(Log).add_node("node", node)
    return builder.add_conditional_edges(START, lambda state: [Send("node", state)])


@pytest.fixture(params=[as_node, in_subgraph, in_called_subgraph, in_task, under_send])
def place(request):
    """Builds a graph around one node."""
    return request.param


@pytest.fixture(params=[0, 1, 2], ids=["root", "subgraph", "two levels down"])
def nest(request):
    """Compiles a graph, some levels below one that has the checkpointer."""

    def compile(builder, saver=None, **options):
        for _ in range(request.param):
            inner, options = builder.compile(**options), {}
            builder = chain(StateGraph(builder.state_schema), inner=inner)
        return builder.compile(saver or InMemorySaver(), **options)

    return compile


def saved(builder, **options):
    return builder.compile(InMemorySaver(), **options)


def asks(*questions):
    return lambda state: {"log": [interrupt(question) for question in questions]}


def questions(output):
    return [item.value for item in output.get("__interrupt__", ())]


def fails_once(then, error=ConnectionError):
    errors = [error]

    def function(state):
        if errors:
            raise errors.pop()
        return then(state)

    return function


def test_an_answer_is_used_once(place):
    graph = saved(place(asks("read?", "delete?")))
    [first] = graph.invoke({}, THREAD)["__interrupt__"]
    assert questions(graph.invoke(Command(resume={first.id: "yes"}), THREAD)) == ["delete?"]
    with pytest.raises(UnknownInterruptError):
        graph.invoke(Command(resume={first.id: "yes"}), THREAD)
    assert questions(graph.invoke(None, THREAD)) == ["delete?"]
    assert graph.invoke(Command(resume="no"), THREAD)["log"] == ["yes", "no"]


def test_a_subgraph_does_not_share_an_answer_with_its_caller():
    inner = as_node(asks("inner?")).compile()
    graph = saved(as_node(lambda state: {"log": [*inner.invoke({})["log"], interrupt("outer?")]}))
    graph.invoke({}, THREAD)
    assert questions(graph.invoke(Command(resume=1), THREAD)) == ["outer?"]
    assert graph.invoke(Command(resume=2), THREAD)["log"] == [1, 2]


def test_a_drain_does_not_pass_a_breakpoint(nest):
    control, ran = RunControl(), []
    builder = chain(StateGraph(Log), a=lambda s: control.request_drain(), guarded=ran.append)
    graph = nest(builder, interrupt_before=["guarded"])
    assert list(graph.stream({}, THREAD, control=control))[-1] == {"__interrupt__": ()}
    assert not ran
    graph.invoke(None, THREAD)
    assert len(ran) == 1


@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["b"]}, {"interrupt_after": ["a"]}])
async def test_a_crash_does_not_pass_a_breakpoint(nest, breakpoint):
    saver, ran = RecordingSaver(), []
    graph = nest(chain(StateGraph(Log), a=logs("a"), b=ran.append), saver, **breakpoint)
    graph.invoke({}, THREAD)
    for count in range(1, len(saver.saves)):
        graph.copy({"checkpointer": saver.crashed_after(count)}).invoke(None, THREAD)
    assert (await graph.arun(None, THREAD, recovering=True)).paused
    assert not ran
    graph.invoke(None, THREAD)
    assert len(ran) == 1


def test_an_answer_to_nothing_is_refused(place):
    saver = RecordingSaver()
    graph = place(asks("?")).compile(saver)
    with pytest.raises(UnknownInterruptError, match="no open interrupt"):
        graph.invoke(Command(resume="early"), THREAD)
    [question] = graph.invoke({}, THREAD)["__interrupt__"]
    saves = len(saver.saves)
    with pytest.raises(UnknownInterruptError, match=question.id) as caught:
        graph.invoke(Command(resume={"0" * 32: "stray"}, update={"x": 1}), THREAD)
    assert (caught.value.reason, caught.value.pending_ids) == ("not_pending", (question.id,))
    assert len(saver.saves) == saves
    graph.invoke(Command(resume="yes"), THREAD)
    with pytest.raises(UnknownInterruptError, match="no open interrupt"):
        graph.invoke(Command(resume="late"), THREAD)


@pytest.mark.parametrize("answer", [None, {}, {"0" * 32: 1, "other": 2}])
def test_any_value_is_an_answer(place, answer):
    graph = saved(place(asks("?")))
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume=answer), THREAD)["log"] == [answer]


def side_by_side(*nodes):
    builder = StateGraph(Log)
    for index, node in enumerate(nodes):
        builder.add_node(f"n{index}", node).add_edge(START, f"n{index}")
    return builder


def sent_together(*nodes):
    builder = StateGraph(Log).add_node("node", lambda index: nodes[index]({}))
    return builder.set_conditional_entry_point(lambda state: [Send("node", 0), Send("node", 1)])


def called_together(*nodes):
    calls = [task(node) for node in nodes]

    def caller(state):
        futures = [call(state) for call in calls]
        return {"log": [item for future in futures for item in future.result()["log"]]}

    return as_node(caller)


@pytest.mark.parametrize("together", [side_by_side, sent_together, called_together])
def test_only_the_answered_task_runs_again(nest, together):
    ran = []

    def asker(name):
        return lambda state: ran.append(name) or {"log": [interrupt(name)]}

    graph = nest(together(asker("a"), asker("b")))
    first, _ = graph.invoke({}, THREAD)["__interrupt__"]
    assert questions(graph.invoke(Command(resume={first.id: 1}), THREAD)) == ["b"]
    assert sorted(ran) == ["a", "a", "b"]
    assert graph.invoke(Command(resume=2), THREAD)["log"] == [1, 2]


def test_a_fork_can_be_answered_differently(place):
    graph = saved(place(asks("?")))
    graph.invoke({}, THREAD)
    paused = graph.get_state(THREAD).config
    assert graph.invoke(Command(resume="old"), THREAD)["log"] == ["old"]
    first_end = graph.get_state(THREAD).config
    assert graph.invoke(Command(resume="new"), paused)["log"] == ["new"]
    assert graph.get_state(first_end).values["log"] == ["old"]


def test_a_router_that_failed_routes_again(nest):
    builder = as_node(logs("node")).add_node("rest", logs("rest"))
    graph = nest(builder.add_conditional_edges("node", fails_once(lambda state: "rest")))
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD)["log"] == ["node", "rest"]


class Checked(BaseModel):
    x: int = 0


class Summed(TypedDict):
    x: Annotated[int, operator.add]


@pytest.mark.parametrize(("schema", "error"), [(Checked, ValidationError), (Summed, TypeError)])
def test_a_rejected_update_leaves_the_thread_readable(nest, schema, error):
    updates = ["not a number", 2]
    graph = nest(chain(StateGraph(schema), node=lambda state: {"x": updates.pop(0)}))
    with pytest.raises(error):
        graph.invoke({"x": 0}, THREAD)
    state = graph.get_state(THREAD, subgraphs=True)
    assert state.values == {"x": 0}
    assert state.tasks[0].error
    assert len(history(graph)) == 2
    assert graph.invoke(None, THREAD) == {"x": 2}
    with pytest.raises(error):
        graph.update_state(THREAD, {"x": "not a number"})
    assert graph.get_state(THREAD).values == {"x": 2}


@pytest.mark.parametrize("goto", ["nowhere", Send("nowhere", {})])
def test_going_to_an_unknown_node_is_an_error(nest, goto):
    graphs = [
        as_node(lambda state: Command(goto=goto)),
        as_node(logs("node")).add_conditional_edges("node", lambda state: goto),
        in_task(lambda state: Command(goto=goto)),
        in_subgraph(lambda state: Command(graph=Command.PARENT, goto=goto)),
    ]
    for builder in graphs:
        with pytest.raises(InvalidUpdateError, match="nowhere"):
            nest(builder).invoke({}, THREAD)


@pytest.mark.parametrize("entry", [lambda name: name, lambda name: Send(name, {})])
def test_a_renamed_node_is_named_and_the_thread_kept(nest, entry):
    def version(name):
        builder = StateGraph(Log).add_node(name, asks("?"))
        return nest(builder.set_conditional_entry_point(lambda state: entry(name)), saver)

    saver = InMemorySaver()
    version("old").invoke({}, THREAD)
    paused = version("old").get_state(THREAD, subgraphs=True)
    with pytest.raises(GraphChangedError, match="'old'"):
        version("new").invoke(Command(resume="lost?"), THREAD)
    assert version("old").get_state(THREAD, subgraphs=True) == paused
    assert version("old").invoke(Command(resume="kept"), THREAD)["log"] == ["kept"]


async def test_a_second_run_on_a_thread_is_refused():
    started, go_on = asyncio.Event(), asyncio.Event()

    async def slow(state):
        started.set()
        await go_on.wait()

    graph = saved(as_node(slow))
    first = asyncio.create_task(graph.ainvoke({"log": ["first"]}, THREAD))
    await started.wait()
    with pytest.raises(ThreadBusyError):
        await graph.ainvoke({"log": ["second"]}, THREAD)
    go_on.set()
    assert await first == {"log": ["first"]}


@pytest.mark.parametrize("remembering_subgraph", [False, True])
def test_new_input_clears_a_half_filled_join(remembering_subgraph):
    builder = StateGraph(Log).set_conditional_entry_point(lambda state: "ab"[state["x"]])
    for name in ("a", "b", "join"):
        builder.add_node(name, logs(name))
    builder.add_edge(["a", "b"], "join")
    graph = saved(as_node(builder.compile(True)) if remembering_subgraph else builder)
    graph.invoke({"x": 0}, THREAD)
    assert "join" not in graph.invoke({"x": 1}, THREAD)["log"]


def test_an_edit_in_place_reaches_neither_history_nor_the_input(place):
    def meddle(state):
        for item in state["log"]:
            item.clear()
        state["log"].append({"meddled": True})

    input, graph = {"log": [{"k": 1}]}, saved(place(meddle))
    graph.invoke(input, THREAD)
    assert input == {"log": [{"k": 1}]}
    assert graph.get_state(before(graph, "node")).values == input


def test_an_edit_in_place_does_not_reach_a_retry():
    seen, retry = [], RetryPolicy(initial_interval=0)

    def meddle(state):
        seen.append(list(state["log"]))
        state["log"].append("meddled")
        if len(seen) % 2:
            raise ConnectionError

    sent = StateGraph(Log).add_node("node", meddle, retry_policy=retry)
    for builder in (
        as_node(meddle).set_node_defaults(retry_policy=retry),
        sent.set_conditional_entry_point(lambda state: Send("node", state)),
        as_node(lambda state: task(retry_policy=retry)(meddle)(state).result()),
    ):
        builder.compile().invoke({"log": ["input"]})
    assert seen == [["input"]] * 6


class InPlace(TypedDict):
    log: Annotated[list, operator.iadd]


@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_reducer_that_edits_in_place_meets_each_write_once(names):
    builder, seen = StateGraph(InPlace), []
    for name in names:
        builder.add_node(name, logs(name)).add_edge(START, name)
        builder.add_conditional_edges(name, lambda state: seen.append(list(state["log"])) or END)
    assert saved(builder).invoke({"log": ["input"]}, THREAD) == {"log": ["input", *names]}
    assert sorted(seen) == [["input", name] for name in names]


@pytest.mark.parametrize("place", [as_node, in_subgraph, under_send])
def test_an_edit_of_the_parent_keeps_a_subgraphs_progress(place):
    ran = []
    inner = chain(StateGraph(Log), work=ran.append, ask=asks("?")).compile()
    graph = saved(place(inner))
    [question] = graph.invoke({}, THREAD)["__interrupt__"]
    graph.update_state(THREAD, {"x": 1})
    assert graph.get_state(THREAD).interrupts == (question,)
    assert graph.invoke(Command(resume={question.id: "yes"}), THREAD) == {"log": ["yes"], "x": 1}
    assert len(ran) == 1


def test_a_fork_inside_a_subgraph_keeps_its_edit():
    graph = saved(as_node(chain(StateGraph(Log), a=logs("a"), ask=asks("?")).compile()))
    graph.invoke({}, THREAD)
    inner = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    graph.invoke(Command(resume="first"), THREAD)
    assert questions(graph.invoke(None, graph.update_state(inner, {"log": ["edit"]}))) == ["?"]
    assert graph.invoke(Command(resume="second"), THREAD)["log"] == ["a", "edit", "second"]


def test_configurable_is_neither_stored_nor_streamed(place):
    def node(state):
        assert stepwire.get_config()["configurable"]["token"] == "hunter2"
        return {"log": [stepwire.get_config()["metadata"]]}

    saver, config = RecordingSaver(), {"configurable": {"thread_id": "1", "token": "hunter2"}}
    graph = place(node).compile(saver)
    events = list(graph.stream({}, config, stream_mode=["debug", "messages"], subgraphs=True))
    graph.update_state(config, {"x": 1})
    assert "hunter2" not in repr([events, saver.saves, history(graph, config)])


class Guarded(TypedDict, total=False):
    x: int
    key: Annotated[str, UntrackedValue]


class GuardedModel(BaseModel):
    x: int = 0
    key: Annotated[str, UntrackedValue] = ""


@pytest.mark.parametrize("inner_schema", [Guarded, GuardedModel, Log])
@pytest.mark.parametrize("schema", [Guarded, GuardedModel])
def test_an_untracked_key_is_not_stored_as_part_of_an_input(schema, inner_schema):
    def measure(state):
        return {"x": len(dict(state).get("key", "none"))}

    saver, inner = RecordingSaver(), chain(StateGraph(inner_schema), measure=measure).compile()
    graph = chain(StateGraph(schema), inner=inner).compile(saver)
    seen = graph.invoke(schema(x=1, key="hunter2"), THREAD)["x"]
    assert seen == len("none" if inner_schema is Log else "hunter2")
    assert "hunter2" not in repr(saver.saves)
    assert history(graph)[-1].tasks[0].result == {"x": 1}
    assert graph.invoke(None, history(graph)[-1].config)["x"] < len("hunter2")


@pytest.mark.parametrize(("durability", "ahead"), [("sync", 0), ("async", 1)])
async def test_a_run_keeps_pace_with_a_slow_saver(durability, ahead):
    async def count(state):
        steps.append(state["x"])
        return {"x": state["x"] + 1}

    steps, saver = [], HeldSaver()
    builder = as_node(count).add_conditional_edges("node", lambda s: "node" if s["x"] < 6 else END)
    graph = builder.compile(saver)
    run = asyncio.create_task(graph.ainvoke({"x": 0}, THREAD, durability=durability))
    leads = []
    while not run.done():
        for _ in range(5):
            await asyncio.sleep(0)
        leads += [step - graph.get_state(THREAD).values.get("x", -1) for step in steps[-1:]]
        if not saver.held.empty():
            saver.release()
    assert max(leads) <= ahead
    assert graph.get_state(THREAD).values == await run


@pytest.mark.parametrize("method", ["invoke", "stream", "ainvoke", "astream"])
async def test_a_traceback_has_no_frame_of_the_engine(place, method):
    def broken(state):
        raise ValueError("mine")

    call = partial(getattr(place(broken).compile(), method), {})
    with pytest.raises(ValueError, match="mine") as caught:
        if method == "astream":
            await anext(call())
        await call() if method == "ainvoke" else list(call())
    frames = traceback.extract_tb(caught.value.__traceback__)
    engine = Path(stepwire.__file__).parent
    assert frames[-1].name == "broken"
    assert not [frame for frame in frames if Path(frame.filename).is_relative_to(engine)]
    assert "During task with name 'node'" in caught.value.__notes__[-1]


def reply(state):
    return {"messages": [("ai", f"Reply {len(state['messages'])}: " + "word " * 60)]}


def chat_directly():
    return chain(StateGraph(stepwire.MessagesState), reply=reply)


def chat_through_subgraphs():
    inner = chain(StateGraph(stepwire.MessagesState), inner=chat_directly().compile()).compile()
    return chain(StateGraph(stepwire.MessagesState), outer=inner)


def chat_through_sends():
    builder = StateGraph(stepwire.MessagesState).add_node("reply", chat_directly().compile())
    return builder.set_conditional_entry_point(lambda state: [Send("reply", state)])


def chat_through_tasks():
    append = task(lambda state: {"messages": state["messages"] + reply(state)["messages"]})
    return chain(StateGraph(stepwire.MessagesState), reply=lambda state: append(state).result())


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize(
    "chat", [chat_directly, chat_through_subgraphs, chat_through_sends, chat_through_tasks]
)
def test_stored_size_grows_in_line_with_a_chat(chat, durability):
    saver, sizes = RecordingSaver(), []
    graph = chat().compile(saver)
    for turn in range(200):
        graph.invoke({"messages": [f"Question {turn}"]}, THREAD, durability=durability)
        sizes.append(saver.size if turn in (49, 199) else None)
    assert sizes[199] < 5 * sizes[49]
    restarted = chat().compile(saver.crashed_after(len(saver.saves)))
    assert restarted.get_state(THREAD).values == graph.get_state(THREAD).values


def beside_a_question(router):
    builder = chain(StateGraph(Log), first=logs("first"))
    builder.add_node("quote", logs("quote")).add_node("ask", asks("ok?"))
    builder.add_node("ship", logs("ship")).add_edge("quote", "ship")
    graph = saved(builder.add_conditional_edges("first", router))
    assert graph.invoke({"x": 0}, THREAD)["log"] == ["first", "quote"]
    return graph


def test_an_edit_in_place_of_a_paused_task_keeps_its_siblings_result_and_edges():
    graph = beside_a_question(lambda _: ["quote", "ask"])
    graph.update_state(THREAD, {"log": ["edit"]}, "ask")
    assert graph.invoke(None, THREAD)["log"] == ["first", "quote", "edit", "ship"]


def test_an_edit_that_routes_elsewhere_keeps_the_result_alone():
    graph = beside_a_question(lambda state: END if state["x"] else ["quote", "ask"])
    graph.update_state(THREAD, {"x": 1})
    assert graph.get_state(THREAD)[:2] == ({"log": ["first", "quote"], "x": 1}, ())


def test_an_edit_that_plans_a_finished_task_again_has_its_result_once():
    graph = beside_a_question(lambda _: [Send("quote", {}), "ask"])
    graph.update_state(THREAD, {"x": 1})
    assert graph.invoke(Command(resume="y"), THREAD)["log"] == ["first", "y", "quote", "ship"]


class ModelWithClient(BaseModel):
    client: Annotated[str, UntrackedValue] = "none"
    x: int = 0


@dataclass(frozen=True, slots=True)
class RecordWithClient:
    client: Annotated[str, UntrackedValue] = "none"
    x: int = 0


@pytest.mark.parametrize("schema", [ModelWithClient, RecordWithClient])
def test_an_untracked_key_is_not_stored_with_a_state_that_is_sent(schema):
    seen, saver = [], RecordingSaver()
    builder = StateGraph(schema).add_node("node", lambda sent: seen.append(sent.client) or ask())
    ask = partial(interrupt, "?")
    graph = builder.add_conditional_edges(START, lambda state: Send("node", state)).compile(saver)
    graph.invoke({"client": "s3cret", "x": 1}, THREAD)
    graph.invoke(Command(resume={}), THREAD)
    assert seen == ["s3cret", "none"]
    assert not any(b"s3cret" in record.data for _, records in saver.saves for record in records)


async def test_a_crash_does_not_undo_the_passing_of_a_breakpoint(nest):
    saver, builder = RecordingSaver(), chain(StateGraph(Log), a=logs("a"), b=logs("b"))
    graph = nest(builder, saver, interrupt_before=["b"])
    graph.invoke({}, THREAD)
    before_resume = len(saver.saves)
    graph.invoke(None, THREAD)
    recovered = nest(builder, saver.crashed_after(before_resume + 1), interrupt_before=["b"])
    assert await recovered.arun(None, THREAD, recovering=True) == ({"log": ["a", "b"]}, (), False)
