"""Gives each call of LangGraph's `ToolNode` its own questions and its own stored result.

That node runs its calls on threads or asyncio tasks, whose order is up to timing. In a converted
graph they run in one of three ways:

- "in order": a lone call counts as the node's own code.
- "as tasks": each of several becomes a task that is known by the call's id, as in Stepwire's
  `ToolNode`. So one that has finished doesn't run again when another is answered.
- "in place": where the node can't wait for a task, as when `invoke` blocks the run's event loop,
  the calls stay where LangGraph has put them. Their questions are still known by the call's id.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from itertools import count
from typing import Any, Literal

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config

from stepwire import GraphInterrupt
from stepwire.pregel.attempts import await_in_order, call_in_order
from stepwire.pregel.task_attempt import TaskAttempt
from stepwire.pregel.tools_mode import send_output_delta
from stepwire.scheduling import AsyncioScheduler, Promise
from stepwire.spec.actions import Action
from stepwire.tools.node import tool_call_node
from stepwire_langgraph import private
from stepwire_langgraph.errors import raising_for_langgraph
from stepwire_langgraph.node_config import ASKER, attempt_of, is_task_key


@dataclass
class _Round:
    """The calls that a `ToolNode` has just found."""

    size: int = 0
    is_lone: bool = False
    """Whether there is one, in its node's program order."""
    is_on_loop: bool = False
    """Whether the `ToolNode` was called on the run's event loop."""
    _ended: count[int] = field(default_factory=lambda: count(1))
    _pause: GraphInterrupt | None = None

    def result(self, call: Any, task: Promise) -> Any:
        """Wait for a call's task. A pause is raised by the last call to end.

        At the first exception, a blocking `ToolNode` drops the calls that have no thread yet. Their
        questions would not be shown, and their answers would wait for a later run.
        """
        try:
            result = task.result()
        except GraphInterrupt as pause:
            self._pause, result = pause, ToolMessage("", tool_call_id=call["id"])
        if next(self._ended) >= self.size and self._pause:
            raise self._pause
        return result


_ROUND: ContextVar[_Round] = ContextVar("stepwire_tool_calls")
"""A `ToolNode`'s threads and asyncio tasks inherit it."""


def intercept_tool_calls() -> None:
    wrappers = {
        private.FIND_TOOL_CALLS: _finding,
        private.RUN_TOOL_CALL: _running,
        private.ARUN_TOOL_CALL: _running_async,
    }
    for cls in private.tool_node_classes():
        for name, wrap in wrappers.items():
            original = getattr(cls, name)
            setattr(cls, name, wraps(original)(wrap(original)))


def _finding(find: Callable[..., Any]) -> Callable[..., Any]:
    def find_calls(*args: Any, **options: Any) -> Any:
        found = find(*args, **options)
        if attempt := attempt_of(var_child_runnable_config.get()):
            is_lone = len(found[0]) == 1 and attempt.in_program_order()
            _ROUND.set(_Round(len(found[0]), is_lone, _is_on_loop(attempt)))
        return found

    return find_calls


def _running(run: Callable[..., Any]) -> Callable[..., Any]:
    def run_call(node: Any, call: Any, kind: str, setup: Any) -> Any:
        attempt = attempt_of(private.config_of_call(setup))
        if attempt is None:
            return run(node, call, kind, setup)

        def work(_: object = None, config: Any = None) -> Any:
            return run(node, call, kind, _enter(attempt, call, setup, config))

        match _way(attempt, blocks=True):
            case "in order":
                return call_in_order(work)
            case "as tasks":
                with raising_for_langgraph():
                    started = _start(attempt, call, Action(node, work, None, ("config",)))
                    return _ROUND.get(_Round()).result(call, started)
        ASKER.set(_identity(call))
        return work()

    return run_call


def _running_async(run: Callable[..., Any]) -> Callable[..., Any]:
    async def run_call(node: Any, call: Any, kind: str, setup: Any) -> Any:
        attempt = attempt_of(private.config_of_call(setup))
        if attempt is None:
            return await run(node, call, kind, setup)

        async def work(_: object = None, config: Any = None) -> Any:
            return await run(node, call, kind, _enter(attempt, call, setup, config))

        match _way(attempt, blocks=False):
            case "in order":
                return await await_in_order(attempt, work())
            case "as tasks":
                with raising_for_langgraph():
                    started = _start(attempt, call, Action(node, None, work, ("config",)))
                    return await asyncio.wrap_future(started)
        ASKER.set(_identity(call))
        return await work()

    return run_call


def _way(attempt: TaskAttempt, *, blocks: bool) -> Literal["in order", "as tasks", "in place"]:
    calls = _ROUND.get(_Round())
    if calls.is_lone:
        return "in order"
    # A step that was stored without such tasks would not find their subgraphs' checkpoints.
    has_tasks = attempt.run.place.saver and not attempt.task.checkpoint.counts_all_calls
    # A thread can wait for a task from anywhere but the loop, and a coroutine from nowhere else.
    return "as tasks" if has_tasks and blocks != calls.is_on_loop else "in place"


def _is_on_loop(attempt: TaskAttempt) -> bool:
    scheduler = attempt.run.scheduler
    try:
        running = asyncio.get_running_loop()
    except RuntimeError:
        return False
    return isinstance(scheduler, AsyncioScheduler) and scheduler.loop is running


def _identity(call: Any) -> str:
    return ascii((call["id"], call["name"]))


def _start(attempt: TaskAttempt, call: Any, action: Action) -> Promise:
    number = attempt.numbering.of(_identity(call))
    # LangGraph stores only what the node writes, which may leave out a result's artifact.
    node = replace(tool_call_node(attempt, action), must_store=False)
    return attempt.start_task(node, call, number)


def _enter(caller: TaskAttempt, call: Any, setup: Any, task_config: Any) -> Any:
    """Prepare a call's own thread or asyncio task, and return what to run the call with.

    A call that has become a task keeps the config that it was given, but for the task's own keys.
    """
    attempt = attempt_of(task_config) or caller
    private.TOOL_OUTPUT_WRITER.set(partial(send_output_delta, attempt, call["id"]))
    if attempt is caller:
        return setup
    attempt.part_of, attempt.events_are_progress = caller, caller.events_are_progress
    given = private.config_of_call(setup)
    own = {key: item for key, item in task_config["configurable"].items() if is_task_key(key)}
    config = given | {
        "callbacks": task_config["callbacks"],
        "configurable": given["configurable"] | own,
    }
    var_child_runnable_config.set(config)
    return private.with_config_of_call(setup, config)
