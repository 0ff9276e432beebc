"""Graphs to be stopped midway. Each is built twice: on our engine, and on LangGraph's."""

import asyncio
import builtins
import operator
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Annotated, Any
from uuid import uuid4

from langchain_core.messages import AIMessage, ToolMessage
from langgraph import channels, config, func, graph, types
from langgraph.cache.memory import InMemoryCache
from typing_extensions import TypedDict

import stepwire
from stepwire_server.executor.savers import DraftSaver

LANGGRAPH = SimpleNamespace(
    **{**vars(channels), **vars(config), **vars(func), **vars(graph), **vars(types)},
    InMemoryCache=InMemoryCache,
)
START = stepwire.START


async def visit(engine, name):
    if port := engine.get_config()["configurable"].get("gates"):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            writer.write(name.encode())
            await reader.read(1)
        finally:
            writer.close()


def concatenate(old, writes):
    return [*old, *(item for write in writes for item in write)]


def order(engine):
    """`charge` finishes, while `ship` waits, asks or raises."""

    class State(TypedDict, total=False):
        do: str
        receipt: str
        log: Annotated[list, operator.add]
        deltas: Annotated[list, engine.DeltaChannel(concatenate)]
        topic: Annotated[list, engine.Topic(str, accumulate=True)]

    async def charge(state):
        return {"receipt": "r1", "log": ["charged"], "deltas": ["charged"], "topic": "charged"}

    async def ship(state):
        await visit(engine, "ship")
        if state["do"] == "ask":
            engine.interrupt("Ship?")
        elif hasattr(builtins, state["do"]):
            raise getattr(builtins, state["do"])
        return {"log": ["shipped"]}

    async def greet(state):
        await visit(engine, "greet")
        return {"log": ["hello"], "deltas": ["hello"]}

    def route(state):
        return {"greet": "greet", "ship": "ship"}.get(state["do"], ["charge", "ship"])

    builder = engine.StateGraph(State).add_node(charge).add_node(ship).add_node(greet)
    builder.add_node("thank", lambda state: {"log": ["thanked"]})
    builder.add_edge(["charge", "ship"], "thank")
    return builder.add_conditional_edges(START, route).compile()


def agent(engine, **options):
    """Calls two tools when it is told to "order", and the second needs approval."""

    def model(state):
        if state["messages"][-1].content != "order":
            return {"messages": AIMessage("hello")}
        calls = [{"name": name, "args": {}, "id": name} for name in ("charge", "ship")]
        return {"messages": AIMessage("", tool_calls=calls)}

    def tool(call):
        result = "charged" if call["id"] == "charge" else engine.interrupt("Ship?")
        return {"messages": ToolMessage(result, tool_call_id=call["id"])}

    def route(state):
        return [engine.Send("tool", call) for call in state["messages"][-1].tool_calls]

    builder = engine.StateGraph(engine.MessagesState).add_node(model).add_node(tool)
    return builder.add_edge(START, "model").add_conditional_edges("model", route).compile(**options)


def remembering(engine):
    builder = engine.StateGraph(engine.MessagesState)
    builder.add_node("agent", agent(engine, checkpointer=True))
    return builder.add_edge(START, "agent").compile()


def cached(engine):
    """Each of its results is made anew unless it comes from a cache."""

    class State(TypedDict, total=False):
        node: str
        task: str
        subgraph: str
        called: str
        threaded: str

    policy = engine.CachePolicy(key_func=lambda *_: "same")

    def fresh(key):
        builder = engine.StateGraph(State).add_edge(START, key)
        builder.add_node(key, lambda state: {key: uuid4().hex}, cache_policy=policy)
        return builder.compile(cache=engine.InMemoryCache())

    @engine.task(cache_policy=policy)
    def make():
        return uuid4().hex

    undeclared = {key: fresh(key) for key in ("called", "threaded")}

    def call(state):
        with ThreadPoolExecutor(1) as pool:
            threaded = pool.submit(undeclared["threaded"].invoke, {}).result()
        return {"task": make().result(), **undeclared["called"].invoke({}), **threaded}

    builder = engine.StateGraph(State)
    builder.add_node("node", lambda state: {"node": uuid4().hex}, cache_policy=policy)
    builder.add_sequence([("subgraph", fresh("subgraph")), ("call", call)])
    builder.add_edge(START, "node").add_edge("node", "subgraph")
    return builder.compile(cache=engine.InMemoryCache())


def picky(engine):
    class State(TypedDict, total=False):
        log: Annotated[list, operator.add]
        next: Any

    builder = engine.StateGraph(State).add_node("a", lambda state: None).add_edge(START, "a")
    return builder.add_conditional_edges("a", lambda state: state.get("next", [[]])[0]).compile()


def exiting(engine):
    class State(TypedDict):
        where: str

    def leave(state):
        raise GeneratorExit

    @engine.task
    async def inner():
        raise GeneratorExit

    @engine.task
    async def outer():
        await inner()

    async def in_task(state):
        await outer()

    async def in_future(state):
        await asyncio.to_thread(leave, state)

    builder = engine.StateGraph(State).add_node("beside", lambda state: None)
    builder.add_node("thread", leave).add_node("task", in_task).add_node("future", in_future)
    return builder.add_conditional_edges(START, lambda state: ["beside", state["where"]]).compile()


def save_with_a_bug(self, thread_id, records, save=DraftSaver.save):
    if any(b"break the service" in record.data for record in records):
        raise ZeroDivisionError("planted")
    save(self, thread_id, records)


DraftSaver.save = save_with_a_bug

for build in (order, agent, remembering, cached, picky, exiting):
    globals()[f"native_{build.__name__}"] = build(stepwire)
    globals()[f"hosted_{build.__name__}"] = build(LANGGRAPH)
