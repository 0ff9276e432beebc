"""Tells whether the running code is in its node's program order.

A *strand* is a thread or an asyncio task. A node starts on one, where things happen in the order
in which they are written. It may start others, whose order is up to timing. Code is in program
order if it runs on the node's own strand, or on one that a library made only to wait for it:

    answer = interrupt("ok?")                       # In order.
    await tool.ainvoke(call)                        # In order, though LangChain makes it a task.
    await asyncio.gather(ask("a"), ask("b"))        # Neither is.
    for done in as_completed(jobs): interrupt(...)  # Nor is this: the loop's order is timing's.

The verdict depends on the shape of the code alone, so it is the same when the node runs again.

It is reached by looking for a *path*: the frames that lead from the node to the running code, each
of which has called the next or waits for nothing else. Code that has no path is not in order.
"""

from __future__ import annotations

import asyncio
import dis
import gc
import sys
import time
from collections.abc import Iterator, Set
from functools import lru_cache
from itertools import pairwise
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType
from typing import Any, TypeAlias

from stepwire.spec.actions import names_in

Path: TypeAlias = list[FrameType]
"""Outermost first."""

_CALLS_NODES = frozenset({"stepwire.pregel.attempts", "stepwire.scheduling.schedulers"})
_RUNS_TASKS = frozenset({"asyncio.base_events", "asyncio.events", "asyncio.runners"})
_BEGINS_A_STRAND = _CALLS_NODES | _RUNS_TASKS
_HAND_OVER = ("asyncio.", "langchain_core.", "langgraph.", "langsmith.")
"""Where these libraries await a task or a thread, they have just made it."""
_BY_COMPLETION = frozenset(
    {
        "as_completed",
        "batch_as_completed",
        "abatch_as_completed",
        "FIRST_COMPLETED",
        "imap_unordered",
    }
)
_STARTS_TASKS = frozenset({"create_task", "ensure_future"})
_TURNS_TO_SUSPEND = 100


def in_program_order(node: object) -> bool:
    """`node` is the coroutine that the engine is awaiting for the task, if there is one."""
    path = _path_from(node, sys._getframe(1))
    if path is None:
        return False
    for depth, frame in enumerate(path):
        if not _BY_COMPLETION.isdisjoint(frame.f_code.co_names):
            return not any(map(_is_in_loop, path[depth:]))
    return True


def asking_function() -> str:
    """The name of the function that has called `interrupt`, the engine's or another library's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name != "interrupt":
        frame = frame.f_back
    while frame.f_back and frame.f_code.co_name == "interrupt":
        frame = frame.f_back
    return frame.f_code.co_qualname


def _path_from(node: object, innermost: FrameType) -> Path | None:
    stack, caller = _frames_until(_BEGINS_A_STRAND, innermost)
    if caller and _module(caller) in _CALLS_NODES:
        return stack
    if isinstance(node, CoroutineType) and node.cr_frame:
        return _path_to_task(node, stack) if _current_task() else _path_to_thread(node, stack)
    # A sync node may run a loop of its own, whose main coroutine goes on in the node's order.
    outer, engine = _frames_until(_CALLS_NODES, caller)
    for depth, frame in enumerate(outer if engine else ()):
        if frame.f_code is asyncio.run.__code__:
            inner = _path_to_task(frame.f_locals["main"], stack)
            return None if inner is None else outer[:depth] + inner
    return None


def _frames_until(modules: Set[str], frame: FrameType | None) -> tuple[Path, FrameType | None]:
    """This frame and its callers, short of the first that is in one of `modules`, and that one."""
    frames = []
    while frame and frame.f_globals.get("__name__") not in modules:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1], frame


def _path_to_task(start: Any, stack: Path) -> Path | None:
    if start.cr_running:
        return stack if start.cr_frame in stack else None
    task, waits = _current_task(), list(_waits(start))
    if not any(awaited is task for _, awaited in waits):
        return None
    return [frame for frame, _ in waits] + stack


def _path_to_thread(node: object, stack: Path) -> Path | None:
    # A thread can get here before the coroutine that started it has begun to wait for it.
    for _ in range(_TURNS_TO_SUSPEND):
        waits = list(_waits(node))
        if not waits or waits[-1][1] is not None:
            break
        time.sleep(0.001)
    for depth, frame in enumerate(stack):
        if waits and any(future is waits[-1][1] for future in _futures_of_job(frame)):
            return [frame for frame, _ in waits] + stack[depth + 1 :]
    return None


def _futures_of_job(frame: FrameType) -> Iterator[object]:
    """If a pool's thread runs its job from this frame: the asyncio future that gets the result.

    Python has no public way to ask. If none is found, the job counts as out of order.
    """
    if _module(frame) == "concurrent.futures.thread":
        job = getattr(frame.f_locals.get("self"), "future", None)
        for callback in getattr(job, "_done_callbacks", ()):
            yield from (cell.cell_contents for cell in getattr(callback, "__closure__", None) or ())


def _waits(awaitable: object) -> Iterator[tuple[FrameType, object]]:
    """Each frame from this coroutine inwards, with what it awaits, or None if it is running."""
    has_started_tasks = False
    while step := _wait_of(awaitable):
        frame, awaited = step
        if not _module(frame).startswith(_HAND_OVER):
            has_started_tasks |= not _STARTS_TASKS.isdisjoint(names_in(frame.f_code))
        elif frame.f_code is not asyncio.wait_for.__code__:
            awaited = _future_in(awaited)
        elif awaited and sys.version_info < (3, 12) and not has_started_tasks:
            # It has made a task of a coroutine, unless it was given one that was running already.
            given = frame.f_locals["fut"]
            awaited = given if isinstance(given, asyncio.Task) else awaited
        yield frame, awaited
        awaitable = awaited.get_coro() if isinstance(awaited, asyncio.Task) else awaited


def _wait_of(awaitable: object) -> tuple[FrameType, object] | None:
    """The frame of a coroutine, or of a generator asked for a value, and what it awaits."""
    if isinstance(awaitable, CoroutineType):
        frame, awaited = awaitable.cr_frame, None if awaitable.cr_running else awaitable.cr_await
        return (frame, awaited) if frame else None
    for held in gc.get_referents(awaitable):
        if isinstance(held, AsyncGeneratorType) and held.ag_frame:
            return held.ag_frame, held.ag_await
    return None


def _future_in(awaited: object) -> object:
    """To await a future is to await an iterator, which holds it and has no attribute for it."""
    if isinstance(awaited, CoroutineType):
        return awaited
    return next(filter(asyncio.isfuture, gc.get_referents(awaited)), awaited)


def _is_in_loop(frame: FrameType) -> bool:
    code = frame.f_code
    return "map" in code.co_names or any(frame.f_lasti in loop for loop in _loops(code))


@lru_cache(256)
def _loops(code: CodeType) -> list[range]:
    """The offsets that each backward jump repeats. Those that serve an `await` are no loops."""
    return [
        range(step.argval, step.offset + 1)
        for before, step in pairwise(dis.get_instructions(code))
        if "JUMP_BACKWARD" in step.opname
        and step.opname != "JUMP_BACKWARD_NO_INTERRUPT"
        and before.opname != "CLEANUP_THROW"
    ]


def _current_task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
