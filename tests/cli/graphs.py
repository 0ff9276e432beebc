import asyncio
import operator
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, Any, TypedDict

from stepwire import START, StateGraph, interrupt, stream_message

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[bold]é[/bold][/x]"


class State(TypedDict, total=False):
    value: Any
    log: Annotated[list, operator.add]


def chain(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__)


async def repeat(state):
    return {"log": [state.get("value")]}


async def first(state):
    return {"log": [interrupt("First?")]}


async def second(state):
    return {"log": [interrupt("Second?")]}


async def hold(state, writer):
    writer("holding")
    while not Path(state["value"]).exists():
        await asyncio.sleep(0.01)
    return {"log": ["hold"]}


async def await_drain(state, runtime):
    runtime.stream_writer("holding")
    while not runtime.drain_requested:
        await asyncio.sleep(0.01)
    return {"log": [runtime.drain_reason]}


def block(state, writer):
    writer("holding")
    while not Path(state["value"]).exists():
        time.sleep(0.01)


async def after(state):
    return {"log": ["after"]}


async def explode(state):
    raise ValueError(state["value"])


async def attack(state, writer):
    writer(HOSTILE)
    stream_message([HOSTILE, "!"])
    return {"value": HOSTILE}


async def ambush(state):
    return {"log": [interrupt({HOSTILE: HOSTILE})]}


async def leave(state):
    async def in_a_task():
        sys.exit(3)

    await asyncio.create_task(in_a_task())


def chatter(state):
    print("from the node")
    subprocess.run([sys.executable, "-S", "-c", "print('from its child')"], check=True)


async def look_up(state):
    return {"value": {name: os.environ.get(name) for name in state["value"]}}


echo = chain(repeat)
ask = chain(first, second)
ask_twice = chain(first).add_node(second).add_edge(START, "second")
held = chain(hold, after)
draining = chain(await_drain, after)
stuck = chain(block)
fail = chain(explode)
exiting = chain(leave)
hostile = chain(attack, ambush)
noisy = chain(chatter)
environment = chain(look_up)
