"""The graphs that the service's tests run. `port` is that of the test's `Gates`."""

import asyncio
import operator
import os
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, TypedDict
from uuid import UUID

from pydantic import BaseModel, model_validator

from stepwire import (
    START,
    MessagesState,
    RetryPolicy,
    Send,
    StateGraph,
    UntrackedValue,
    entrypoint,
    interrupt,
    task,
)


async def visit(state, name):
    if state.get("port"):
        reader, writer = await asyncio.open_connection("127.0.0.1", state["port"])
        try:
            writer.write(name.encode())
            await reader.read(1)
        finally:
            writer.close()


def visit_blocking(state, name):
    with socket.create_connection(("127.0.0.1", state["port"])) as connection:
        connection.sendall(name.encode())
        connection.recv(1)


class State(TypedDict, total=False):
    port: int
    log: Annotated[list, operator.add]
    total: int
    count: int
    size: int
    value: Any
    client: Annotated[Any, UntrackedValue]


def step(name):
    async def node(state, writer):
        writer(f"in {name}")
        await visit(state, name)
        return {"log": [name]}

    return name, node


def chain(*nodes, schema=State):
    builder = StateGraph(schema).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile()


steps = chain(step("a"), step("b"), step("c"))

parallel = (
    StateGraph(State)
    .add_node(*step("left"))
    .add_node(*step("right"))
    .add_node(*step("join"))
    .add_edge(START, "left")
    .add_edge(START, "right")
    .add_edge(["left", "right"], "join")
)


async def add_one(state):
    await visit(state, "add")
    await asyncio.sleep(0)
    return {"total": state.get("total", 0) + 1}


def counter():
    return chain(add_one)


def ask(state):
    return {"log": [interrupt("read?"), interrupt("delete?")]}


async def approve(state):
    return {"log": [interrupt("go?")]}


questions = chain(ask)
approval = chain(approve, step("act"))
two_questions = (
    StateGraph(State)
    .add_node("left", lambda state: {"log": [interrupt("left?")]})
    .add_node("right", lambda state: {"log": [interrupt("right?")]})
    .add_edge(START, "left")
    .add_edge(START, "right")
)


class Inner(TypedDict, total=False):
    port: int
    value: Any


async def deep_question(state, writer):
    writer("deep")
    return {"value": interrupt("deep?")}


async def before(state):
    await visit(state, "before")


innermost = chain(before, deep_question, schema=Inner)
nested = chain(step("a"), ("middle", chain(("inner", innermost), schema=Inner)), step("c"))


blocking_inner = chain(
    ("before", lambda state: visit_blocking(state, "before")),
    ("ask", lambda state: {"value": interrupt("deep?")}),
    schema=Inner,
)


async def call_blocking(state, store):
    store.put(("notes",), "last", {"port": state["port"]})
    return blocking_inner.invoke({"port": store.get(("notes",), "last").value["port"]})


blocking_subgraph = chain(call_blocking)


async def explode(state):
    if state.get("value") != "mended":
        raise ValueError("model exploded")


failing = chain(step("a"), explode, step("c"))


def flood_sync(state, writer):
    for number in range(state["count"]):
        writer([number, os.urandom(state.get("size", 0) // 2).hex()])
        if state.get("port") and number == state["count"] // 2:
            visit_blocking(state, "half")


async def flood_async(state, writer):
    for number in range(state["count"]):
        writer([number, os.urandom(state.get("size", 0) // 2).hex()])
        if state.get("value") == "yields":
            await asyncio.sleep(0)


flood = chain(flood_sync)
async_flood = chain(flood_async)
sync_wait = chain(("wait", lambda state: visit_blocking(state, "wait")))


async def hog(state):
    visit_blocking(state, "hog")


blocking = chain(hog)


async def kill_own_process(state):
    await visit(state, "poison")
    os.kill(os.getpid(), signal.SIGKILL)


poison = chain(kill_own_process)
echo = chain(("echo", lambda state: {"log": [state.get("value")]}))


class Opaque:
    def __repr__(self):
        return "Opaque(key='secret')"


@dataclass
class Point:
    x: int


def odd_values(state, writer):
    cycle = []
    cycle.append(cycle)
    writer({"opaque": Opaque(), "cycle": cycle})
    value = {
        "nan": float("nan"),
        "big": 2**70,
        "nul": "a\0b",
        "surrogate": "\ud800",
        "bytes": b"\xff\0",
        "set": {1},
        "keys": {(1, 2): 3, 4: 5},
        "time": datetime(2027, 1, 2, tzinfo=UTC),
        "uuid": UUID(int=1),
        "decimal": Decimal("1.10"),
        "point": Point(1),
    }
    return {"value": value, "client": Opaque()}


odd = chain(odd_values)
unstorable = chain(("make", lambda state: {"value": Opaque()}))


async def reply(state):
    return {"messages": [{"role": "assistant", "content": os.urandom(200).hex()}]}


chat = chain(reply, schema=MessagesState)
nested_chat = chain(("agent", chat), schema=MessagesState)


class Order(BaseModel):
    quantity: int
    note: str = ""


@dataclass
class Shop:
    currency: str


def price(state, runtime, config):
    tier = config["configurable"].get("tier")
    return {"note": f"{state.quantity} {runtime.context.currency} {tier} {interrupt('ok?')}"}


typed = StateGraph(Order, Shop).add_node(price).add_edge(START, "price")


def remember(state, store):
    seen = [item.key for item in store.search(("memories",))]
    store.put(("memories",), state["value"], {"kept": True})
    return {"log": seen}


memory = chain(remember)


@task
async def fetch(state, name):
    await visit(state, name)
    return name


@entrypoint()
async def functional(state):
    return [await fetch(state, "first"), interrupt("go on?"), await fetch(state, "second")]


async def flaky(state, runtime):
    info = runtime.execution_info
    await visit(state, f"key {info.task_id}")
    await visit(state, "flaky")
    if info.node_attempt == 1:
        raise ConnectionError
    return {"log": [state["value"]]}


retried = (
    StateGraph(State)
    .add_node(flaky, retry_policy=RetryPolicy(initial_interval=0.001))
    .add_conditional_edges(START, lambda state: [Send("flaky", {**state, "value": 1})])
)


async def deaf(state):
    while True:
        with suppress(asyncio.CancelledError):
            await visit(state, "deaf")
            return {}


stubborn = chain(deaf, step("b"))


async def call_in_parallel(state):
    inner = chain(("note", lambda state: {"log": ["inner"]}))
    outer = StateGraph(State).add_node("left", inner).add_node("right", inner)
    return outer.add_edge(START, "left").add_edge(START, "right").compile().invoke({})


blocking_fan_out = chain(call_in_parallel)


def write_late(state, store):
    visit_blocking(state, "late")
    try:
        store.put(("late",), "key", {})
    except Exception:
        visit_blocking(state, "refused")


late_write = chain(write_late)


async def wait_on_a_thread(state):
    await asyncio.to_thread(visit_blocking, state, "wait")


to_thread = chain(wait_on_a_thread)
asks_and_waits = (
    StateGraph(State)
    .add_node(approve)
    .add_node(*step("slow"))
    .add_edge(START, "approve")
    .add_edge(START, "slow")
)


class Trimmed(BaseModel):
    query: str
    turns: int = 0

    @model_validator(mode="before")
    @classmethod
    def trim(cls, values):
        return {**values, "query": values["query"].strip()}


validated = chain(("count", lambda state: {"turns": state.turns + 1}), schema=Trimmed)


class Customer(TypedDict):
    account: "Account"  # noqa: F821


class Visit(TypedDict):
    customer: Customer


unresolved = chain(("greet", lambda _: None), schema=Visit)


async def count(state):
    return {"total": state["total"] + 1}


busy_loop = (
    StateGraph(State)
    .add_node(count)
    .add_edge(START, "count")
    .add_conditional_edges("count", lambda state: "count" if state["total"] < 100 else "__end__")
)


SIZE = {"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]}


def ask_for_sizes(state):
    schemas = [SIZE, Order, {"$ref": "missing.json"}]
    return {"log": [str(interrupt("?", response_schema=schema)) for schema in schemas]}


typed_questions = chain(ask_for_sizes)


def use_key(state, config):
    interrupt("go?")
    return {"log": [len(config["configurable"]["api_key"])]}


keyed = chain(use_key)
