"""Threads that LangGraph stored read the same on the engine, and go on to the same result."""

import asyncio
import operator
import os
import sqlite3
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Annotated, TypedDict

import pytest

pytest.importorskip("langgraph")

from langgraph import errors, func, pregel, runtime, types
from langgraph import graph as lg_graph
from langgraph.channels import DeltaChannel, LastValue
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver

import stepwire
from stepwire_langgraph import convert
from stepwire_langgraph.checkpoints import ThreadNotConvertible, convert_thread
from tests.engine.engines import langgraph
from tests.engine.graph_builder import Builder, Flaky, fingerprint
from tests.engine.random_graphs import Designer

FEATURES = (
    "parallel joins defer commands subgraphs interrupts breakpoints drains tasks retries handlers "
    "models tools"
)
SEEDS = range(*map(int, os.environ.get("STEPWIRE_SEEDS", "0:12").split(":")))
THREAD = {"configurable": {"thread_id": "t"}}
INPUT = {"log": ["in"], "hash": 1}


class CountingBuilder(Builder):
    def __init__(self, engine):
        super().__init__(engine, is_async=False)
        self.finished = Counter()

    def finish(self, node, state, *results):
        result = super().finish(node, state, *results)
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
    values = graph.get_state(THREAD).values
    return values | {"messages": [message.content for message in values["messages"]]}


def questions(task):
    return {item.id: item.value for item in task.interrupts}


def result_of(task):
    if not isinstance(task.result, dict):
        return task.result
    kinds = stepwire.Overwrite | types.Overwrite
    return {key: [it.value] if isinstance(it, kinds) else it for key, it in task.result.items()}


def seen(state):
    tasks = [
        # A task that was handed over shows its handler's questions, and on LangGraph its own.
        (task.id, task.name, result_of(task), bool(task.error) or questions(task))
        for task in state.tasks
    ]
    ids = [it and it["configurable"]["checkpoint_id"] for it in (state.config, state.parent_config)]
    return state.values, state.next, state.metadata, state.created_at, ids, tasks


def check_history(ours, theirs):
    expected = list(map(seen, theirs.get_state_history(THREAD)))
    assert list(map(seen, ours.get_state_history(THREAD))) == expected


def describe(seed):
    """Tasks that were sent to one node would race for a subgraph that keeps its state."""
    has_sends = seed % 3
    features = FEATURES.split() + ["failures"] * (seed % 2) + ["sends"] * has_sends
    description = Designer(Random(seed), features).graph()
    for graph in description.walk():
        graph.checkpointer = None
    for node in (node for graph in description.walk() for node in graph.nodes):
        node.exit = "goto" if node.exit == "goto send" and not has_sends else node.exit
        if node.tools:  # LangGraph mixes up the pauses of one node's calls.
            node.tools = node.tools[:1]
        node.requests = node.requests[:1]
        if node.subgraph:  # LangGraph's retry starts a subgraph over.
            node.attempts, node.failures, node.handled = 1, min(node.failures, seed % 2), False
    for node in description.nodes:
        if node.subgraph and not (has_sends or node.tools):
            node.subgraph.checkpointer = True
    return description


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_stopped_anywhere_gives_the_unbroken_result(seed, their_saver):
    description, unbroken = describe(seed), CountingBuilder(stepwire)
    expected = finish(unbroken.build(description, stepwire.InMemorySaver()), unbroken)
    world = CountingBuilder(langgraph())
    theirs = world.build(description, their_saver)
    for _ in range(Random(seed).randint(1, 6)):
        advance(theirs, world, is_ours=False)
    port = CountingBuilder(stepwire)
    port.failed, port.drained = world.failed.copy(), set(world.drained)
    port.finished = world.finished.copy()
    ours, ported = imported(theirs), imported(theirs, port.build(description, None))
    check_history(ours, theirs)
    assert finish(ours, world) == finish(ported, port) == expected
    if not seed % 2:  # A failure abandons the tasks beside it, which then run again.
        assert world.finished == unbroken.finished
        # With Stepwire's `ToolNode` in place of LangGraph's, a graph inside a tool starts over.
        if not any("delegate" in node.tools for it in description.walk() for node in it.nodes):
            assert port.finished == unbroken.finished


class ForgetfulSaver(TheirSaver):
    """Loses every write after the first so many, as a process that is killed does."""

    def __init__(self, writes):
        super().__init__()
        self.left = writes

    def put(self, config, checkpoint, *args):
        self.left -= 1
        if self.left >= 0:
            return super().put(config, checkpoint, *args)
        return {"configurable": config["configurable"] | {"checkpoint_id": checkpoint["id"]}}

    def put_writes(self, *args):
        self.left -= 1
        if self.left >= 0:
            super().put_writes(*args)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_that_lost_its_last_writes_gives_the_unbroken_result(seed):
    description, unbroken = describe(seed), CountingBuilder(stepwire)
    expected = finish(unbroken.build(description, stepwire.InMemorySaver()), unbroken)
    world, saver = CountingBuilder(langgraph()), ForgetfulSaver(Random(seed).randint(1, 25))
    theirs = world.build(description, saver)
    while saver.left > 0 and advance(theirs, world, is_ours=False):
        pass
    assert finish(imported(theirs), world) == expected


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]


def line(*nodes, state=Log, checkpointer=None, **options):
    builder = lg_graph.StateGraph(state).add_sequence(nodes).add_edge("__start__", nodes[0][0])
    return builder.compile(checkpointer, **options)


def ask_twice(state):
    return {"log": [types.interrupt("first?"), types.interrupt("second?")]}


def answer(graph, value, config=THREAD):
    """By the id that LangGraph showed."""
    [question_id] = {item.id for item in graph.get_state(config).interrupts}
    return stepwire.Command(resume={question_id: value})


@pytest.mark.parametrize("checkpointer", [None, True])
def test_a_subgraph_keeps_its_answers_and_its_question_through_an_edit(checkpointer, their_saver):
    inner = line(("ask", ask_twice), checkpointer=checkpointer)
    theirs = line(("before", lambda _: {}), ("inner", inner), checkpointer=their_saver)
    theirs.invoke({}, THREAD)
    theirs.invoke(types.Command(resume="a"), THREAD)
    ours = imported(theirs)
    ours.update_state(THREAD, {"log": ["edit"]}, "before")
    assert ours.invoke(answer(theirs, "b"), THREAD) == {"log": ["edit", "a", "b"]}


def test_a_past_question_is_answered_anew_beside_the_forks_that_were_made(their_saver):
    theirs = line(("inner", line(("ask", ask_twice))), checkpointer=their_saver)
    for input in ({}, types.Command(resume="a"), types.Command(resume="b")):
        theirs.invoke(input, THREAD)
    asked = next(state for state in theirs.get_state_history(THREAD) if state.interrupts)
    theirs.update_state(asked.config, {"log": ["fork"]}, "inner")
    ours = imported(theirs)
    check_history(ours, theirs)
    assert ours.invoke(answer(theirs, "c", asked.config), asked.config) == {"log": ["a", "c"]}
    assert ours.get_state(THREAD).values == {"log": ["a", "c"]}


def test_tasks_within_tasks_keep_their_results_and_their_own_answers(their_saver):
    ran = []

    @func.task
    def pay():
        ran.append("pay")
        return "paid"

    @func.task
    def inner():
        return [pay().result(), types.interrupt("inner?")]

    @func.task
    def outer():
        return [types.interrupt("before?"), *inner().result(), types.interrupt("after?")]

    @func.entrypoint()
    def flow(_):
        return outer().result()

    hidden = {"flow": flow}
    theirs = line(("call", lambda _: {"log": hidden["flow"].invoke(1)}), checkpointer=their_saver)
    theirs.invoke({}, THREAD)
    theirs.invoke(types.Command(resume="a"), THREAD)
    ours = imported(theirs)
    [question] = ours.invoke(answer(theirs, "b"), THREAD)["__interrupt__"]
    assert question.value == "after?"
    assert ours.invoke(answer(ours, "c"), THREAD) == {"log": ["a", "paid", "b", "c"]}
    assert ran == ["pay"]


def test_a_breakpoint_is_passed_by_a_caller_and_never_by_a_recovery():
    inner = line(("pay", lambda _: {"log": ["paid"]}), interrupt_before=["pay"])
    theirs = line(("inner", inner), checkpointer=TheirSaver())
    theirs.invoke({}, THREAD)
    ours = imported(theirs)
    assert asyncio.run(ours.arun(None, THREAD, recovering=True)).paused
    assert ours.invoke(None, THREAD) == {"log": ["paid"]}


def extend(value, writes):
    return [*value, *(item for write in writes for item in write)]


class Deltas(TypedDict):
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]


@pytest.mark.parametrize("state", [Log, Deltas])
@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_long_history_is_whole_and_its_size_follows_its_content(state, durability, their_saver):
    theirs = line(("echo", lambda _: {"log": ["ok"]}), state=state, checkpointer=their_saver)
    for turn in range(30):
        theirs.invoke({"log": [Random(turn).randbytes(2000)]}, THREAD, durability=durability)
    ours = imported(theirs)
    histories = ([it.values for it in graph.get_state_history(THREAD)] for graph in (ours, theirs))
    assert operator.eq(*histories)
    assert sum(len(it.data) for it in convert_thread(theirs, their_saver, "t")) < 8 * 30 * 2000
    assert len(ours.invoke({"log": ["more"]}, THREAD)["log"]) == 62


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_undeclared_subgraph_folds_its_writes_with_its_callers_reducer(durability):
    hidden = {"inner": line(("work", lambda _: {"log": ["w"]}), ("ask", ask_twice), state=Deltas)}
    call = ("call", lambda _: hidden["inner"].invoke({"log": ["in"]}))
    theirs = line(call, state=Deltas, checkpointer=TheirSaver())
    theirs.invoke({"log": []}, THREAD, durability=durability)
    theirs.invoke(types.Command(resume="a"), THREAD, durability=durability)
    assert imported(theirs).invoke(answer(theirs, "b"), THREAD) == {"log": ["in", "w", "a", "b"]}


def test_an_undeclared_subgraph_folds_a_key_that_only_its_own_schema_has():
    class Notes(TypedDict):
        jottings: Annotated[list, DeltaChannel(extend)]

    def call(_):
        jot = ("jot", lambda _: {"jottings": ["w"]})
        inner = line(jot, ("ask", lambda _: {"jottings": [types.interrupt("?")]}), state=Notes)
        return {"log": inner.invoke({"jottings": ["in"]})["jottings"]}

    theirs = line(("call", call), checkpointer=TheirSaver())
    theirs.invoke({"log": []}, THREAD)
    assert imported(theirs).invoke(answer(theirs, "a"), THREAD) == {"log": ["in", "w", "a"]}

    class Rival(TypedDict):
        jottings: Annotated[list, DeltaChannel(lambda value, _: value)]

    with pytest.raises(ThreadNotConvertible, match="or several"):
        imported(theirs)


def test_a_bare_pregel_goes_on_from_its_channels(their_saver):
    def node(source, target, action):
        return pregel.NodeBuilder().subscribe_only(source).do(action).write_to(target)

    theirs = pregel.Pregel(
        nodes={"one": node("a", "b", str.upper), "two": node("b", "c", lambda it: it * 2)},
        channels={name: LastValue(str) for name in "abc"},
        input_channels="a",
        output_channels="c",
        interrupt_before_nodes=["two"],
        checkpointer=their_saver,
    )
    theirs.invoke("x", THREAD)
    ours = imported(theirs)
    check_history(ours, theirs)
    assert ours.invoke(None, THREAD) == "XX"


class Transcript(TypedDict):
    messages: Annotated[list, TranscriptChannel]


def test_a_transcript_becomes_a_list_of_messages():
    reply = ("reply", lambda _: {"messages": [("ai", "Hello.")]})
    theirs = line(reply, state=Transcript, checkpointer=TheirSaver())
    for _ in range(3):
        theirs.invoke({"messages": [("user", "Hi.")]}, THREAD)
    ours = imported(theirs)
    check_history(ours, theirs)
    assert len(ours.invoke({"messages": [("user", "Bye.")]}, THREAD)["messages"]) == 8


@dataclass
class Order:
    city: str


def test_a_users_class_comes_back(their_saver):
    theirs = line(("order", lambda _: {"log": [Order("Oslo")]}), checkpointer=their_saver)
    theirs.invoke({}, THREAD)
    assert imported(theirs).get_state(THREAD).values == {"log": [Order("Oslo")]}


def test_an_old_checkpoint_goes_through_langgraphs_migration():
    theirs = line(("a", lambda _: {}), ("b", lambda _: {"log": ["b"]}), checkpointer=TheirSaver())
    old = {
        "v": 1,
        "id": "1ef4f797-8335-6428-8001-8a1503f9b875",
        "ts": "2024-07-31T20:14:19.804150+00:00",
        "channel_values": {"log": ["a"], "a": "a"},
        "channel_versions": {"log": 2, "a": 2},
        "versions_seen": {},
    }
    root = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    theirs.checkpointer.put(root, old, {"source": "loop", "step": 1}, old["channel_versions"])
    ours = imported(theirs)
    assert ours.get_state(THREAD).tasks[0].id == theirs.get_state(THREAD).tasks[0].id
    assert ours.invoke(None, THREAD) == {"log": ["a", "b"]}
    with pytest.raises(ThreadNotConvertible, match="older LangGraph"):
        imported(theirs, ours)


def agent(tool, calls, **options):
    agents = pytest.importorskip("langchain.agents")
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, *_, **__):
            return self

        def _generate(self, messages, **_):
            results = [it.content for it in messages if it.type == "tool"]
            wanted = [{"name": tool.__name__, "args": {"to": to}, "id": to} for to in calls]
            reply = AIMessage(" ".join(results), tool_calls=[] if results else wanted)
            return ChatResult(generations=[ChatGeneration(message=reply)])

    return agents.create_agent(Model(), [tool], **options)


def test_an_agent_that_waits_for_approval_goes_on(their_saver):
    middleware = pytest.importorskip("langchain.agents.middleware")

    def pay(to: str):
        """Pay."""
        return f"paid {to}"

    approval = middleware.HumanInTheLoopMiddleware({"pay": True})
    theirs = agent(pay, ["Ada"], middleware=[approval], checkpointer=their_saver)
    theirs.invoke({"messages": [("user", "Pay.")]}, THREAD)
    ours = imported(theirs)
    check_history(ours, theirs)
    result = ours.invoke(answer(theirs, {"decisions": [{"type": "approve"}]}), THREAD)
    assert result["messages"][-1].content == "paid Ada"


def test_graphs_that_wait_inside_tools_go_on(their_saver):
    ran = []

    def ask(state):
        return {"log": [types.interrupt(state["log"][0])]}

    def delegate(to: str):
        """Delegate."""
        inner = line(("work", lambda _: ran.append(to)), ("ask", ask))
        return ":".join(inner.invoke({"log": [to]})["log"])

    theirs = agent(delegate, ["Ada", "Bob"], checkpointer=their_saver)
    asked = theirs.invoke({"messages": [("user", "Go.")]}, THREAD)["__interrupt__"]
    answers = stepwire.Command(resume={it.id: it.value.lower() for it in asked})
    assert imported(theirs).invoke(answers, THREAD)["messages"][-1].content == "Ada:ada Bob:bob"
    assert sorted(ran) == ["Ada", "Bob"]
