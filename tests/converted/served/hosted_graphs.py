"""Graphs that LangGraph compiles. A node reports to the test's gates if the run names a port."""

import ipaddress
import operator
import re
import socket
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from langgraph.channels import DeltaChannel
from langgraph.config import get_config, get_store, get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Send, interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

import stepwire


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    count: int


def visit(name):
    if port := get_config()["configurable"].get("gates"):
        with socket.create_connection(("127.0.0.1", port)) as gate:
            gate.sendall(name.encode())
            gate.recv(1)


def step(name):
    def node(state):
        visit(name)
        get_stream_writer()(name)
        return {"log": [name]}

    return name, node


def chain(*nodes, schema=Log, **options):
    builder = StateGraph(schema).add_sequence(nodes)
    return builder.add_edge(START, nodes[0][0]).compile(**options)


def ask_twice(state):
    read = interrupt("read?")
    visit("between")
    delete = interrupt("delete?")
    return {"log": [f"read {read}", f"delete {delete}"]}


def asking(name):
    def node(state):
        answer = interrupt(f"{name}?")
        visit(name)
        return {"log": [f"{name} {answer}"]}

    return name, node


class Decision(BaseModel):
    approved: bool


def ask_typed(state):
    return {"log": [interrupt("ok?", response_schema=Decision).approved]}


steps = chain(step("a"), step("b"), step("c"))
questions = chain(("ask", ask_twice), step("end"))
typed_question = chain(("ask", ask_typed))
guarded = chain(step("a"), step("b"), step("c"), interrupt_before=["b"])
nested_guarded = chain(("inner", guarded))

parallel_questions = StateGraph(Log)
for _name, _node in map(asking, "xy"):
    parallel_questions.add_node(_name, _node).add_edge(START, _name)

nested_question = chain(("inner", chain(asking("first"), step("work"))))
_conversation = chain(asking("first"), step("work"), ("ask", ask_twice))
nested_questions = chain(("inner", lambda state: _conversation.invoke({"log": []})))


async def call_blocking(state):
    return steps.invoke({"log": []})


blocking_subgraph = chain(("outer", call_blocking))
failing = chain(step("a"), ("outer", chain(("divide", lambda state: 1 / 0))))
misbehaving = chain(
    step("a"), ("bad", lambda state: sys.exit(3) if state["count"] else {"log": [lambda: None]})
)


def remember(state):
    get_store().put(("notes", "bo"), "tea", {"cups": state["count"]})


async def recall(state, runtime: Runtime):
    store = runtime.store
    item = await store.aget(("notes", "bo"), "tea")
    found = await store.asearch(("notes",), filter={"cups": state["count"]})
    namespaces = await store.alist_namespaces(prefix=("notes",))
    return {"log": [type(item).__module__, item.value, found[0].key, namespaces]}


memory = chain(("remember", remember), ("recall", recall))


@dataclass
class Rule:
    pattern: re.Pattern
    decision: Decision


class Odd(TypedDict, total=False):
    value: Any
    same: bool


ODD = {"rules": (Rule(re.compile("a+"), Decision(approved=True)),), "at": ipaddress.ip_address(1)}
odd = chain(
    ("write", lambda state: {"value": ODD}),
    ("read", lambda state: {"same": state["value"] == ODD}),
    schema=Odd,
    interrupt_before=["read"],
)


def reply(state):
    return {"messages": [("ai", state["messages"][-1].content[::-1])]}


chat = chain(("inner", chain(("reply", reply), schema=MessagesState)), schema=MessagesState)

fan_out = StateGraph(MessagesState).add_node("plan", lambda state: None).add_node("reply", reply)
fan_out.add_edge(START, "plan").add_conditional_edges("plan", lambda state: [Send("reply", state)])


def extend(log, writes):
    return [*log, *(item for write in writes for item in write)]


class DeltaLog(TypedDict):
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]


delta = chain(step("a"), step("b"), schema=DeltaLog)


@task
def double(number):
    visit("double")
    return number * 2


@entrypoint()
def functional(number):
    return [double(number).result(), interrupt("more?")]


@asynccontextmanager
async def factory(config):
    word = config["configurable"].get("word")
    yield chain(("say", lambda state: {"log": [word]}))


def introduce(state, runtime: Runtime):
    server = runtime.server_info
    user = server.user and server.user.identity
    return {"log": [server.graph_id, runtime.execution_info.run_id, user]}


whoami = chain(("introduce", introduce))
native = stepwire.StateGraph(Log).add_node("a", lambda state: None).add_edge(stepwire.START, "a")


@dataclass
class Tuning:
    model: str = "default"


class Account(TypedDict):
    model: str
    thread_id: str


def tuned(engine, schema):
    def show(state, config, runtime):
        context = runtime.context
        return {"log": [getattr(context, "model", context), config["configurable"].get("model")]}

    return engine(Log, context_schema=schema).add_node(show).add_edge(START, "show")


with_defaults = tuned(StateGraph, Tuning)
native_with_defaults = tuned(stepwire.StateGraph, Tuning)
with_typed_dict = tuned(StateGraph, Account)


async def leave(state):
    sys.exit(3)


exiting = StateGraph(Log).add_node(leave).add_node(*step("a"))
exiting.add_edge(START, "leave").add_edge(START, "a")
