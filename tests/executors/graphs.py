"""Graphs that misbehave. `port` is that of the test's `Gates`."""

import asyncio
import logging
import math
import multiprocessing
import os
import select
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from enum import StrEnum

from stepwire import START, Send, StateGraph, interrupt
from tests.service.graphs import (
    Inner,
    State,
    blocking,
    chain,
    counter,
    poison,
    step,
    steps,
    stubborn,
    sync_wait,
    visit,
    visit_blocking,
)

__all__ = ["blocking", "counter", "poison", "steps", "stubborn", "sync_wait"]


async def tell_pid(state):
    await visit(state, "pid")
    return {"value": os.getpid()}


pid = chain(tell_pid)
late_poison = chain(step("first"), ("inner", chain(step("second"), ("last", poison))))


def blocking_step(name):
    return name, lambda state: visit_blocking(state, name)


blocking_steps = chain(*map(blocking_step, "abcd"), schema=Inner)


async def invoke_on_the_loop(state):
    return blocking_steps.invoke({"port": state["port"]})


blocking_invoke = chain(invoke_on_the_loop)


async def write_often(state, store):
    for number in range(state["count"]):
        await store.aput(("notes", state["value"]), str(number), {})
    return {"total": len(await store.asearch(("notes", state["value"]), limit=1000))}


store_writes = chain(write_often)


def use_children(state):
    """Leaves a pool and a program running, and returns how a child took `terminate()`."""
    global pool, program  # noqa: PLW0603
    fork = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(2, fork)
    program = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    child = fork.Process(target=time.sleep, args=[600])
    child.start()
    child.terminate()
    child.join()
    return {"value": [pool.submit(math.factorial, 5).result(), child.exitcode]}


children = chain(use_children)


def spin(state):
    """Pure Python, until its gate opens."""
    visit_blocking(state, "ready")
    with socket.create_connection(("127.0.0.1", state["port"])) as gate:
        gate.sendall(b"spin")
        while not select.select([gate], [], [], 0)[0]:
            sum(range(100_000))


spinning = (
    StateGraph(State)
    .add_node(spin)
    .add_conditional_edges(START, lambda state: [Send("spin", state)] * state["count"])
)


async def swell(state):
    ballast = b"x" * state["size"]
    await visit(state, "swollen")
    return {"total": len(ballast)}


swelling = chain(swell)
kept = []
leaking = chain(("leak", lambda state: kept.append(b"x" * state["size"])))


async def say_things(state):
    print("printed", "in", "parts")
    await asyncio.to_thread(print, "printed on a thread")
    print('{"printed": "as JSON"}')
    logging.getLogger("my_project").info("logged")
    if state.get("value") == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    raise ValueError("raised")


talking = chain(say_things)


async def leave_a_blocker(state):
    async def block():
        await visit(state, "lurk")
        visit_blocking(state, "hog")

    kept.append(asyncio.create_task(block()))


littering = chain(leave_a_blocker)


def swelling_factory(config):
    if port := config["configurable"].get("port"):
        kept.append(b"x" * 100_000_000)
        visit_blocking({"port": port}, "swollen")
    return steps


def write_from_a_child(state, writer):
    child = multiprocessing.get_context("fork").Process(target=writer, args=["child" * 100_000])
    writer("before")
    child.start()
    child.join()
    writer("after")


forking_writer = chain(write_from_a_child)


class Name(StrEnum):
    ASK = "ask"


enum_names = chain((Name.ASK, lambda _: {"value": interrupt("?")}))
