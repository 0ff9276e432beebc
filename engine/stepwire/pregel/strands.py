"""Tells whether the running code is in its node's program order.

A *strand* is a thread or an asyncio task. A node starts on one, where things happen in the order
in which they are written. It may start others, whose order is up to timing. Code is in program
order if it runs on the node's own strand, or on one that a library made only to wait for it:

    answer = interrupt("ok?")                       # In order.
    await tool.ainvoke(call)                        # In order, though LangChain makes it a task.
    await asyncio.gather(ask("a"), ask("b"))        # Neither is.
    for done in as_completed(jobs): interrupt(...)  # Nor is this: the loop's order is timing's.

The verdict depends on the shape of the code alone, so it is the same when the node runs again.
"""

from __future__ import annotations

import asyncio
import gc
import sys
import time
from collections.abc import Iterator
from types import CoroutineType, FrameType
from typing import Any

_CALLS_NODES = frozenset({"stepwire.pregel.attempts", "stepwire.scheduling.schedulers"})
_RUNS_TASKS = frozenset({"asyncio.base_events", "asyncio.events", "asyncio.runners"})
_LIBRARIES = ("asyncio.", "langchain_core.", "langgraph.", "langsmith.")
_TO_A_THREAD = frozenset({"to_thread", "run_in_executor"})
_BY_COMPLETION = frozenset(
    {
        "as_completed",
        "batch_as_completed",
        "abatch_as_completed",
        "FIRST_COMPLETED",
        "imap_unordered",
    }
)
_FANS_OUT = frozenset({"create_task", "ensure_future", "gather", "start_soon", "submit", "Thread"})
_TURNS_TO_SUSPEND = 100


def in_program_order(node: object) -> bool:
    """`node` is the coroutine that the engine is awaiting for the task, if there is one."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (module := frame.f_globals.get("__name__")) not in _RUNS_TASKS:
        if module in _CALLS_NODES:
            return True
        if not _BY_COMPLETION.isdisjoint(frame.f_code.co_names):
            return False
        frame = frame.f_back
    if not isinstance(node, CoroutineType):
        return False
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return _waits_for_thread(node)
    return any(awaited is task for _, awaited in _waits(node))


def asking_function() -> str:
    """The name of the function that has called `interrupt`, the engine's or another library's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name != "interrupt":
        frame = frame.f_back
    while frame.f_back and frame.f_code.co_name == "interrupt":
        frame = frame.f_back
    return frame.f_code.co_qualname


def _waits_for_thread(node: CoroutineType[Any, Any, Any]) -> bool:
    # A thread can get here before the coroutine that started it has begun to wait for it.
    for _ in range(_TURNS_TO_SUSPEND):
        waits = list(_waits(node))
        if not waits or waits[-1][1] is not None:
            break
        time.sleep(0.001)
    if not waits or waits[-1][0].f_code.co_name not in _TO_A_THREAD:
        return False
    # Which thread it waits for can't be seen, so it must have had no way to start another.
    return all(
        _hands_over(frame) or _FANS_OUT.isdisjoint(frame.f_code.co_names) for frame, _ in waits
    )


def _waits(coroutine: object) -> Iterator[tuple[FrameType, object]]:
    """Each coroutine from this one inwards, with what it awaits, while that is in program order."""
    while isinstance(coroutine, CoroutineType) and (frame := coroutine.cr_frame):
        if not _BY_COMPLETION.isdisjoint(frame.f_code.co_names):
            return
        awaited = None if coroutine.cr_running else coroutine.cr_await
        if awaited is not None and not isinstance(awaited, CoroutineType):
            awaited = _handed_over(frame, awaited)
        yield frame, awaited
        coroutine = awaited.get_coro() if isinstance(awaited, asyncio.Task) else awaited


def _hands_over(frame: FrameType) -> bool:
    """Where these libraries await a task or a thread, they have just made it."""
    return str(frame.f_globals.get("__name__")).startswith(_LIBRARIES)


def _handed_over(frame: FrameType, waiter: object) -> object:
    """The task to which a library's frame has handed its work, or else just `waiter`."""
    if not _hands_over(frame):
        return waiter
    if frame.f_code is asyncio.wait_for.__code__:
        return frame.f_locals["fut"]
    # What a coroutine awaits is an iterator, which holds the future and has no attribute for it.
    return next((item for item in gc.get_referents(waiter) if asyncio.isfuture(item)), waiter)
