"""Less usual things that real programs do."""

import asyncio
import copy
import dataclasses
import operator
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, StrEnum
from typing import Annotated, Literal, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from stepwire import (
    END,
    START,
    CachePolicy,
    Command,
    InMemoryCache,
    InMemorySaver,
    RemainingSteps,
    RetryPolicy,
    Runtime,
    Send,
    StateGraph,
    add_messages,
    entrypoint,
    get_stream_writer,
    interrupt,
    task,
)
from tests.engine.programs._kit import THREAD, Log, attempt, chain, history, listed, logs


class Step(StrEnum):
    FIRST = "first"
    SECOND = "second"


class Mood(Enum):
    GOOD = 1
    BAD = 2


class Chat(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages] = Field(default_factory=list)
    mood: Mood = Mood.GOOD
    left: RemainingSteps = 0


def try_enums_as_names_and_routes():
    builder = StateGraph(Log).add_node(Step.FIRST, lambda state: Command(goto=Step.SECOND))
    builder.add_node(Step.SECOND, logs("second")).add_edge(START, Step.FIRST)
    builder.add_node("third", logs("third"))
    builder.add_conditional_edges(
        Step.SECOND, lambda s: Mood.BAD, {Mood.BAD: "third", Mood.GOOD: END}
    )
    builder.add_conditional_edges(Step.FIRST, lambda s: Send(Step.SECOND, {}))
    graph = builder.compile(InMemorySaver(), interrupt_before=[Step.SECOND])
    yield list(graph.stream({}, THREAD)), graph.get_state(THREAD).next, graph.invoke(None, THREAD)


def try_other_classes_as_state():
    class Annotations:
        x: int

        def __init__(self, x=0):
            self.x = x

    class Mapped(dict):
        x: int

    class Row(NamedTuple):
        x: int

    for schema in (Annotations, Mapped, Row):
        graph = chain(StateGraph(schema), a=lambda state: {"x": type(state).__name__}).compile()
        yield attempt(graph.invoke, {"x": 1})
        graph = chain(StateGraph(schema), a=lambda state: state).compile()
        yield attempt(graph.invoke, schema(x=2))


def try_messages_in_a_model():
    def reply(state: Chat):
        gone = [RemoveMessage(id=message.id) for message in state.messages[:-1]]
        return {"messages": [*gone, AIMessage(f"{state.left > 0}")], "mood": Mood.BAD}

    graph = chain(StateGraph(Chat), reply=reply).compile(InMemorySaver())
    for input in ({"messages": "one"}, Chat(messages=[HumanMessage("two")])):
        yield graph.invoke(input, THREAD)
    last = graph.get_state(THREAD).values["messages"][-1]
    graph.update_state(THREAD, {"messages": AIMessage("edited", id=last.id)})
    yield graph.get_state(THREAD).values


def try_stream_arguments():
    graph = chain(StateGraph(Log), a=logs("a")).compile()
    yield graph.invoke({}, stream_mode=["values"]), graph.invoke({}, stream_mode="custom")
    yield graph.invoke({}, subgraphs=True), graph.invoke({}, stream_mode="updates", subgraphs=True)
    yield graph.invoke({}, stream_mode="updates", version="v2")
    yield graph.invoke(input={}, config=None), list(graph.stream({}, stream_mode="checkpoints"))
    yield graph.invoke({}, output_keys=["log"]), list(graph.stream({}, output_keys="log"))


def try_graph_output():
    graph = chain(StateGraph(Log), a=logs("a"), ask=lambda s: interrupt("?")).compile()
    output = graph.invoke({}, version="v2")
    yield output.value, output.interrupts, dataclasses.asdict(output.interrupts[0])
    yield list(graph.stream({}, version="v2", stream_mode=["values", "updates"]))


def try_root_namespace_in_the_config():
    graph = chain(StateGraph(Log), a=logs("a")).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "1", "checkpoint_ns": "", "checkpoint_id": None}}
    yield graph.invoke({}, config), graph.get_state(config).values
    yield graph.invoke({}, {"thread_id": "1"}), graph.with_config(THREAD).invoke({})
    yield graph.invoke({"x": 1}, graph.get_state(THREAD).config), len(history(graph))


def try_several_routers_on_one_node():
    def left(state):
        return "b"

    def right(state):
        return ["c", "b"]

    builder = chain(StateGraph(Log), a=logs("a")).add_node("b", logs("b")).add_node("c", logs("c"))
    builder.add_conditional_edges("a", left).add_conditional_edges("a", right)
    yield builder.compile().invoke({}), attempt(builder.add_conditional_edges, "a", left)


def try_what_a_router_reads():
    def route(state):
        seen.append(dict(state))
        return END

    seen, builder = [], StateGraph(Log)
    for name in "ab":
        builder.add_node(name, logs(name)).add_edge(START, name).add_conditional_edges(name, route)
    builder.add_conditional_edges(START, lambda state: Send("a", {"x": 9}))
    yield builder.compile().invoke({"x": 1}), sorted(map(str, seen))


def try_node_that_returns_sends():
    for result in (Send("b", {}), [Send("b", {})]):
        builder = chain(StateGraph(Log), a=lambda state, result=result: result)
        yield attempt(builder.add_node("b", logs("b")).compile().invoke, {})


def try_unions_of_commands():
    def node(state) -> Command[Literal["b"]] | Command[Literal["c"]] | dict:
        return Command(goto="c")

    builder = chain(StateGraph(Log), node=node).add_node("b", logs("b")).add_node("c", logs("c"))
    yield builder.compile().invoke({})


async def try_helpers_from_threads_and_child_tasks():
    async def node(state):
        await asyncio.to_thread(lambda: get_stream_writer()("thread"))
        await asyncio.gather(asyncio.create_task(child()))
        return {"log": [await asyncio.to_thread(interrupt, "?")]}

    async def child():
        get_stream_writer()("child")

    graph = chain(StateGraph(Log), node=node).compile(InMemorySaver())
    yield await listed(graph.astream({}, THREAD, stream_mode="custom"))
    yield await graph.ainvoke(Command(resume=1), THREAD)


async def try_subgraphs_gathered_in_a_node():
    inner = chain(StateGraph(Log), a=lambda s: {"log": [interrupt(s["x"])]}).compile()

    async def node(state):
        results = await asyncio.gather(*(inner.ainvoke({"x": x}) for x in (1, 2)))
        return {"log": [result["log"] for result in results]}

    graph, input = chain(StateGraph(Log), node=node).compile(InMemorySaver()), {}
    while "__interrupt__" in (output := await graph.ainvoke(input, THREAD)):
        input = Command(resume={item.id: -item.value for item in output["__interrupt__"]})
    yield output


def try_graph_called_on_a_plain_thread():
    inner = chain(StateGraph(Log), a=logs("a")).compile()

    def node(state, config):
        with ThreadPoolExecutor() as pool:
            return {"log": [pool.submit(inner.invoke, {}, c).result() for c in (None, config)]}

    graph = chain(StateGraph(Log), node=node).compile()
    yield list(graph.stream({}, THREAD, subgraphs=True))


def try_subgraph_with_a_changed_config():
    inner = chain(
        StateGraph(Log), a=lambda s, config: {"log": [interrupt(config["configurable"]["k"])]}
    ).compile()

    def node(state, config):
        return inner.invoke({}, {**config, "configurable": {**config["configurable"], "k": 2}})

    for action in (node, inner.with_config(configurable={"k": 3}), inner):
        graph = chain(StateGraph(Log), node=action).compile(InMemorySaver())
        config = {"configurable": {"thread_id": "1", "k": 1}}
        yield graph.invoke({"x": 0}, config), graph.invoke(Command(resume="yes"), config)


def try_recursion_limit_of_a_subgraph():
    inner = chain(StateGraph(Log), a=logs("a"), b=logs("b"), c=logs("c")).compile()
    for action in (inner, inner.with_config(recursion_limit=9)):
        graph = chain(StateGraph(Log), inner=action).compile()
        yield attempt(graph.invoke, {}, {"recursion_limit": 2})


def try_graph_that_calls_itself():
    def node(state):
        return {"log": graph.invoke({"x": state["x"] - 1})["log"] if state["x"] else ["bottom"]}

    graph = chain(StateGraph(Log), node=node).compile(InMemorySaver())
    yield graph.invoke({"x": 2}, THREAD), graph.get_state(THREAD).values


def try_own_state_read_inside_a_node():
    def node(state, config):
        return {"x": len(history(graph))} if history(graph) else {"x": graph.get_state(THREAD).next}

    graph = chain(StateGraph(Log), node=node).compile(InMemorySaver())
    yield graph.invoke({}, THREAD, durability="sync")


def try_whole_state_returned_after_an_edit():
    class Plain(TypedDict):
        items: list
        count: Annotated[int, operator.add]

    def node(state):
        state["items"].append(1)
        state["count"] += 1
        return state

    graph = chain(StateGraph(Plain), a=node, b=node).compile(InMemorySaver())
    yield graph.invoke({"items": [], "count": 1}, THREAD), graph.get_state(THREAD).values


def try_cached_node_that_routes_or_asks():
    ran = []

    def node(state):
        ran.append(1)
        return Command(update={"log": [interrupt("?")]}, goto=Send("b", {}))

    builder = StateGraph(Log).add_node(node, cache_policy=CachePolicy()).add_node("b", logs("b"))
    graph = builder.add_edge(START, "node").compile(InMemorySaver(), cache=InMemoryCache())
    yield graph.invoke({}, THREAD), graph.invoke(Command(resume=1), THREAD), ran


def try_questions_with_retries():
    failures = [ConnectionError()]

    def node(state):
        first = interrupt("one")
        if failures:
            raise failures.pop()
        return {"log": [first, interrupt("two")]}

    builder = chain(StateGraph(Log), node=node)
    builder.set_node_defaults(retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    graph = builder.compile(InMemorySaver())
    graph.invoke({}, THREAD)
    yield graph.invoke(Command(resume=1), THREAD), graph.invoke(Command(resume=2), THREAD)


def try_swallowed_interrupt():
    graph = chain(StateGraph(Log), a=lambda s: {"log": [type(attempt(interrupt, "?")).__name__]})
    yield graph.compile(InMemorySaver()).invoke({}, THREAD)


def try_runtime_values():
    runtime = Runtime(context={"a": 1})
    yield runtime.override(previous=2).previous, runtime.store, runtime.stream_writer("nobody")
    yield runtime.merge(Runtime(previous=3)).context, runtime.merge(Runtime(context=4)).context
    command = Command(update={"x": [1]}, goto=[Send("a", {})])
    yield copy.deepcopy(command) == command, dataclasses.replace(command, goto="b")


def try_entrypoint_with_commands_and_edits():
    @entrypoint(checkpointer=InMemorySaver())
    def main(value, *, previous=None):
        return [previous, value, task(lambda: interrupt("?"))().result()]

    yield main.invoke(1, THREAD), main.invoke(Command(resume={"k": 1}), THREAD)
    yield main.invoke(2, THREAD), main.invoke(3, THREAD), main.invoke(Command(resume=4), THREAD)
    yield main.invoke(None, THREAD)
    main.update_state(THREAD, "edited")
    yield main.get_state(THREAD)


def try_nested_tasks():
    double = task(lambda number: number * 2, name="double")

    @task
    def outer(number):
        return [future.result() for future in [double(n) for n in range(number)]]

    @entrypoint(checkpointer=InMemorySaver())
    def main(number):
        return outer(number).result(), outer.__name__

    yield sorted(map(str, main.stream(3, THREAD)))


def try_parent_command_from_two_levels_down():
    def leave(state):
        return Command(graph=Command.PARENT, goto="after", update={"log": ["left"]})

    deep = chain(StateGraph(Log), leave=leave).compile()
    for action in (deep, lambda state: deep.invoke(state, {})):
        middle = chain(StateGraph(Log), deep=action).add_node("after", logs("after")).compile()
        yield attempt(chain(StateGraph(Log), middle=middle).compile().invoke, {})
