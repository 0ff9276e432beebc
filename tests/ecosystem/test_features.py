"""What a graph of any supported LangGraph can do. It also runs with the oldest of them."""

import asyncio
import gc
import weakref
from threading import Barrier, Event
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, TodoListMiddleware
from langchain_core.callbacks import adispatch_custom_event
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.channels import BaseChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_stream_writer
from langgraph.errors import GraphRecursionError
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import push_message
from langgraph.graph.state import CompiledStateGraph
from langgraph.graph.ui import push_ui_message, ui_message_reducer
from langgraph.managed import RemainingSteps
from langgraph.managed.base import ManagedValue
from langgraph.prebuilt import ToolNode
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt

from stepwire import InvalidGraphError
from stepwire_langgraph import convert, private
from tests.ecosystem.comparing import (
    GREETING,
    THREAD,
    Log,
    chain,
    converse,
    on_stepwire,
    outcome,
    same_on_both,
)
from tests.ecosystem.scripted import call, scripted


def ask(state):
    return {"log": [interrupt("ok?")]}


def child():
    return chain(first=lambda _: {"log": ["first"]}, ask=ask)


def test_an_agent():
    @tool
    def pay(amount: int) -> str:
        """Pay."""
        get_stream_writer()(amount)
        return interrupt("Sure?")

    def build():
        middleware = [HumanInTheLoopMiddleware({"pay": True}), TodoListMiddleware()]
        return create_agent(scripted(call("pay", amount=5)), [pay], middleware=middleware)

    assert len(same_on_both(build, outcome, GREETING)["asked"]) == 2


def test_an_entrypoint_and_its_tasks():
    @task(retry_policy=RetryPolicy())
    def double(number):
        return number * 2

    def build():
        @entrypoint()
        def flow(number):
            return [double(number).result(), interrupt("ok?"), double(1).result()]

        return flow

    assert same_on_both(build, outcome, 4)["result"] == [8, "yes", 2]


class Highest(BaseChannel):
    value = 0
    ValueType = UpdateType = int

    def checkpoint(self):
        return self.value

    get = checkpoint

    def from_checkpoint(self, checkpoint):
        restored = Highest(int)
        restored.value = checkpoint if isinstance(checkpoint, int) else 0
        return restored

    def update(self, values):
        self.value = max([self.value, *values])
        return bool(values)


class Step(ManagedValue):
    @staticmethod
    def get(scratchpad):
        return scratchpad.step


def test_custom_channels_reducers_and_managed_values():
    class State(TypedDict):
        top: Annotated[int, Highest(int)]
        log: Annotated[list, lambda old, new: [new, *old]]
        step: Annotated[int, Step]
        left: RemainingSteps

    def note(state):
        return {"top": 3 - state["step"], "log": [state["step"], state["left"], interrupt("ok?")]}

    seen = same_on_both(lambda: chain(State, a=note, b=note), outcome, {"top": 1})
    assert seen["result"]["top"] == 2


def test_a_join_of_nodes_with_odd_names():
    def build():
        builder = StateGraph(Log)
        for name in ("a+b", "c", "end"):
            builder.add_node(name, lambda _, name=name: {"log": [name]})
        builder.add_edge(START, "a+b").add_edge(START, "c").add_edge(["a+b", "c"], "end")
        return builder.compile()

    assert same_on_both(build, outcome, {})["result"] == {"log": ["a+b", "c", "end"]}


def test_retries_and_a_cache_that_is_cleared():
    calls = []

    def flaky(state):
        calls.append(None)
        if len(calls) == 1:
            raise ConnectionError
        return {"log": [len(calls)]}

    retry = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(Log).add_node(flaky, retry_policy=retry, cache_policy=CachePolicy())
    theirs = builder.add_edge(START, "flaky").compile(cache=InMemoryCache())
    graph = convert(theirs)
    assert graph.invoke({}) == graph.invoke({}) == {"log": [2]}
    theirs.clear_cache(["flaky"])
    assert graph.invoke({}) == {"log": [3]}
    graph.clear_cache()
    assert graph.invoke({}) == {"log": [4]}


def test_with_config():
    def show(state, config):
        seen = config["configurable"]["user"], config["metadata"]["team"], config["recursion_limit"]
        return {
            "log": [list(seen), "mine" in config.get("tags", ()), config["metadata"].get("user")]
        }

    def build():
        settings = {"metadata": {"team": "a"}, "tags": ["mine"], "recursion_limit": 9}
        return chain(show=show).with_config(configurable={"user": "ann"}, **settings)

    same_on_both(
        build,
        lambda graph: graph.invoke(
            {}, THREAD | {"user": "bob"} | {"tags": ["mine"], "metadata": {"team": "b"}}
        ),
    )


def test_the_recursion_limit_below_a_tool():
    limit = chain(show=lambda _, config: {"log": [config.get("recursion_limit", 25)]})

    @tool
    def below() -> list:
        """Call a graph."""
        return limit.invoke({})["log"]

    seen = same_on_both(lambda: chain(call=lambda _: {"log": below.invoke({})}), outcome, {})
    assert seen["result"] == {"log": [25]}


def test_an_error_of_the_engine_is_caught_as_langgraphs():
    with pytest.raises(GraphRecursionError):
        convert(child()).invoke({}, {"recursion_limit": 1})


def test_pushed_messages():
    class State(MessagesState):
        ui: Annotated[list, ui_message_reducer]

    @task
    def show():
        return push_ui_message("card", {}, id="from a task")["id"]

    def node(state):
        push_message(AIMessage("kept", id="1"))
        push_message(AIMessage("shown", id="2"), state_key=None)
        push_ui_message("card", {"of": show().result()}, id="from the node")

    def observe(graph):
        events = list(graph.stream(GREETING, THREAD, stream_mode=["messages", "custom"]))
        values = graph.get_state(THREAD).values
        sent = [data[0].text if mode == "messages" else data["id"] for mode, data in events]
        return sent, values["messages"], sorted((it["id"], it["props"]) for it in values["ui"])

    assert len(same_on_both(lambda: chain(State, node=node), observe)[0]) == 4


@pytest.mark.parametrize(
    "reply", [AIMessage("Hi"), ("ai", "Hi"), "Hi", {"role": "ai", "content": "Hi"}]
)
@pytest.mark.parametrize("form", [dict, lambda update: Command(update=update)])
def test_only_a_message_object_is_streamed(form, reply):
    def observe(graph):
        return [it.text for it, _ in graph.stream(GREETING, THREAD, stream_mode="messages")]

    same_on_both(lambda: chain(MessagesState, node=lambda _: form({"messages": [reply]})), observe)


def test_a_custom_event():
    async def node(state):
        await adispatch_custom_event("progress", 1)

    async def listen(graph):
        await graph.ainvoke({}, THREAD)
        events = graph.astream_events({}, THREAD, version="v2")
        return [it["data"] async for it in events if it["event"] == "on_custom_event"]

    assert same_on_both(lambda: chain(node=node), lambda it: asyncio.run(listen(it))) == [1]


class Loud(CompiledStateGraph):
    def stream(self, input, config=None, **options):
        yield from super().stream({"log": ["loud"]}, config, **options)

    async def astream(self, input, config=None, **options):
        async for event in super().astream({"log": ["loud"]}, config, **options):
            yield event


def loud():
    graph = child()
    graph.__class__ = Loud
    return graph


def streaming(**options):
    def node(state):
        return {"log": [len(list(child().stream({}, **options)))]}

    async def anode(state):
        return {"log": [len([event async for event in child().astream({}, **options)])]}

    return RunnableLambda(node, anode)


async def callback_events(state):
    events = [it async for it in child().astream_events({}, version="v2")]
    return events[-1]["data"]["output"]


NESTED = {
    "built on the spot": lambda: lambda state: child().invoke(state),
    "given the config": lambda: lambda state, config: child().invoke(dict(state), config),
    "with its own saver": lambda: lambda _: chain(ask=ask, checkpointer=InMemorySaver()).invoke({}),
    "in a batch": lambda: lambda state: child().batch([state])[0],
    "with_retry": lambda: child().with_retry(stop_after_attempt=1),
    "with_config": lambda: child().with_config(tags=["below"]),
    "as_tool": lambda: lambda _: child().as_tool(arg_types={"log": list}).invoke({"log": []}),
    "in a chain": lambda: RunnableLambda(dict) | child() | RunnableLambda(dict),
    "a subclass": loud,
    "streamed": streaming,
    "streamed with subgraphs": lambda: streaming(stream_mode=["updates"], subgraphs=True),
    **{
        f"streamed as {mode}": lambda mode=mode: streaming(stream_mode=mode)
        for mode in ("values", "messages", "custom", "tasks")
    },
}


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("name", NESTED)
def test_a_nested_graph_pauses_its_caller(name, blocking):
    seen = same_on_both(lambda: chain(call=NESTED[name]()), outcome, {}, blocking=blocking)
    assert seen["asked"] == [["ok?"]]


def test_a_graph_whose_callback_events_are_read_pauses_its_caller():
    assert same_on_both(lambda: chain(call=callback_events), outcome, {})["asked"] == [["ok?"]]


def test_a_root_that_streams_in_its_own_way_is_refused():
    with pytest.raises(InvalidGraphError, match="Loud has its own `stream`"):
        convert(loud())


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("subgraphs", [True, False])
def test_a_run_apart_keeps_its_checkpointer_and_streams_as_on_langgraph(subgraphs, blocking):
    apart = {"configurable": {"thread_id": "apart"}}

    def build():
        speak = {"speak": lambda state: {"messages": scripted(says="Hello there").invoke("Hi")}}
        other = chain(MessagesState, checkpointer=InMemorySaver(), **speak)

        def node(state):
            other.invoke(GREETING, apart)
            return {"log": [len(other.get_state(apart).values["messages"])]}

        async def anode(state):
            await other.ainvoke(GREETING, apart)
            return {"log": [len((await other.aget_state(apart)).values["messages"])]}

        return chain(a=RunnableLambda(node, anode), b=RunnableLambda(node, anode))

    def observe(graph):
        options = {"stream_mode": "messages", "subgraphs": subgraphs, "blocking": blocking}
        (events,) = converse(graph, {}, **options)["runs"]
        tokens = [(it[0], it[1][0]) if subgraphs else it[0] for it in events]
        return tokens, graph.get_state(THREAD).values

    assert same_on_both(build, observe)[1] == {"log": [2, 4]}


def test_a_run_apart_that_is_given_a_copy_of_the_config_keeps_its_checkpointer():
    other = chain(ask=ask, checkpointer=InMemorySaver())
    apart = {"thread_id": "apart"}

    def node(state, config):
        other.invoke({}, config | {"configurable": config["configurable"] | apart})

    assert outcome(on_stepwire(chain(node=node)), {})["asked"] == []
    assert other.get_state({"configurable": apart}).next == ("ask",)


def test_a_config_that_outlives_its_task_starts_a_run_apart():
    kept = []
    convert(chain(node=lambda _, config: kept.append(config))).invoke({})
    assert chain(a=lambda _: {"log": [1]}).invoke({}, kept[0]) == {"log": [1]}


def test_a_node_reads_its_own_thread():
    def build():
        below = chain(a=lambda _: {"log": ["below"]}, checkpointer=True)

        async def read(state, config):
            await below.ainvoke({}, config)
            history = [it.next async for it in graph.aget_state_history(THREAD)]
            states = [await graph.aget_state(it) for it in (THREAD, config)]
            return {"log": [str(history), *(it.values for it in states)]}

        graph = chain(first=lambda _: {"log": [1]}, read=read)
        return graph

    seen = same_on_both(build, lambda it: asyncio.run(it.ainvoke({}, THREAD, durability="sync")))
    assert seen["log"][2] == {"log": [1]}


def test_a_node_reads_and_edits_its_subgraph():
    below = chain(a=lambda _: {"log": ["a"]}, checkpointer=True)

    def node(state, config):
        below.invoke({}, config)
        below.update_state(config, {"log": ["edit"]})
        return below.get_state(config).values

    assert outcome(on_stepwire(chain(node=node)), {})["result"] == {"log": ["a", "edit"]}


def test_a_node_that_edits_its_own_thread_is_refused():
    graph = chain(node=lambda _: graph.update_state(THREAD, {"log": [1]}))
    with pytest.raises(InvalidGraphError, match="edits the thread that it runs on"):
        on_stepwire(graph).invoke({}, THREAD)


def _awaiting(tools):
    async def node(state):
        return await tools.ainvoke(state)

    return node


def _blocking_the_loop(tools):
    async def node(state):
        return tools.invoke(state)

    return node


CALLERS = {
    "the node": lambda tools: tools,
    "a function": lambda tools: lambda state: tools.invoke(dict(state)),
    "a coroutine": _awaiting,
    "a coroutine that blocks": _blocking_the_loop,
    "another loop": lambda tools: lambda state: asyncio.run(tools.ainvoke(state)),
}


@pytest.mark.parametrize(
    ("caller", "blocking"),
    [(name, it) for name in CALLERS for it in (True, False) if not (it and "coroutine" in name)],
)
def test_two_tools_that_ask_alike_each_get_their_own_answer(caller, blocking):
    order, has_asked = ["a", "b"], Event()
    both_started = Barrier(2, timeout=10)

    @tool
    def confirm(name: str) -> str:
        """Ask, in the opposite order in each run."""
        both_started.wait()
        assert name == order[0] or has_asked.wait(10)
        try:
            return interrupt("ok?")
        finally:
            has_asked.set()

    def run(input):
        has_asked.clear()
        return (
            graph.invoke(input, THREAD) if blocking else asyncio.run(graph.ainvoke(input, THREAD))
        )

    graph = on_stepwire(chain(MessagesState, tools=CALLERS[caller](ToolNode([confirm]))))
    calls = [call("confirm", name=name) | {"id": name} for name in "ab"]
    result, answers = run({"messages": AIMessage("", tool_calls=calls)}), iter("12")
    while asked := result.get("__interrupt__"):
        order.reverse()
        result = run(Command(resume={it.id: next(answers) for it in asked}))
    assert sorted(it.text for it in result["messages"][1:]) == ["1", "2"]


def test_calls_that_wait_for_a_thread_still_ask():
    @tool
    def confirm(name: str) -> str:
        """Ask."""
        return interrupt(name)

    calls = [call("confirm", name=name) | {"id": name} for name in "abcd"]
    graph = on_stepwire(chain(MessagesState, tools=ToolNode([confirm])))
    input = {"messages": AIMessage("", tool_calls=calls)}
    paused = graph.invoke(input, THREAD | {"max_concurrency": 1})
    assert [it.value for it in paused["__interrupt__"]] == list("abcd")


def test_each_of_two_tools_has_its_callers_config_and_writes_to_the_state():
    class State(MessagesState):
        ui: Annotated[list, ui_message_reducer]

    @tool
    def show(name: str) -> str:
        """Show a card."""
        push_ui_message("card", {}, id=name)
        return get_config()["configurable"]["user"]

    def node(state, config):
        configurable = config["configurable"] | {"user": "ann"}
        return ToolNode([show]).invoke(state, config | {"configurable": configurable})

    calls = [call("show", name=name) | {"id": name} for name in "ab"]
    graph = on_stepwire(chain(State, node=node))
    result = graph.invoke({"messages": AIMessage("", tool_calls=calls)}, THREAD)
    assert [it.text for it in result["messages"][1:]] == ["ann", "ann"]
    assert [it["id"] for it in result["ui"]] == ["a", "b"]


def test_a_factorys_graphs_are_collected_and_log_a_mistake_once(caplog):
    def build():
        graph = chain(misspells=lambda _: {"lgo": [graph.name]})
        convert(graph).invoke({})
        return weakref.ref(graph)

    built = [build() for _ in range(3)]
    gc.collect()
    assert [graph() for graph in built] == [None] * 3
    assert caplog.text.count("'lgo'") == 1


@pytest.mark.parametrize("version", ["0.6.11", "1.4.0", "1.4.0a1", "2.0.0"])
def test_a_version_outside_the_range_is_refused(version):
    with pytest.raises(ImportError, match=f"LangGraph {version}. Install 'langgraph>=1.0,<1.4'"):
        private.check_version(version)
