"""Gives each call of LangGraph's `ToolNode` its own questions and its own stored result.

That node runs its calls on threads or asyncio tasks, whose order is up to timing. In a converted
graph, a lone call counts as the node's own code, and each of several becomes a task that is known
by the call's id, as in Stepwire's `ToolNode`.
"""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.prebuilt import ToolNode

from stepwire.pregel.attempts import await_in_order, call_in_order
from stepwire.pregel.task_attempt import TaskAttempt
from stepwire.pregel.tools_mode import send_output_delta
from stepwire.spec.actions import Action
from stepwire.tools.node import tool_call_node
from stepwire_langgraph import private
from stepwire_langgraph.errors import raising_for_langgraph
from stepwire_langgraph.node_config import attempt_of

Way = Literal["in order", "as tasks"]

_WAY: ContextVar[Way | None] = ContextVar("stepwire_tool_calls", default=None)
"""How the calls that a `ToolNode` has just found are run. Its threads and tasks inherit it."""


def intercept_tool_calls() -> None:
    find, run, arun = (
        getattr(ToolNode, name)
        for name in (private.FIND_TOOL_CALLS, private.RUN_TOOL_CALL, private.ARUN_TOOL_CALL)
    )

    def find_calls(node: ToolNode, input: Any) -> Any:
        found = find(node, input)
        _WAY.set(_way(attempt_of(var_child_runnable_config.get()), len(found[0])))
        return found

    def run_call(node: ToolNode, call: Any, kind: str, runtime: Any) -> Any:
        def work(runtime: Any) -> Any:
            _send_output(runtime)
            return run(node, call, kind, runtime)

        attempt, way = attempt_of(runtime.config), _WAY.get()
        if attempt is None or way is None:
            return work(runtime)
        if way == "in order":
            return call_in_order(partial(work, runtime))
        with raising_for_langgraph():
            action = Action(node, sync=lambda _, config: work(_of_task(runtime, config)))
            return _start(attempt, call, action).result()

    async def arun_call(node: ToolNode, call: Any, kind: str, runtime: Any) -> Any:
        async def work(runtime: Any) -> Any:
            _send_output(runtime)
            return await arun(node, call, kind, runtime)

        attempt, way = attempt_of(runtime.config), _WAY.get()
        if attempt is None or way is None or attempt.run.scheduler.blocking:
            return await work(runtime)
        if way == "in order":
            return await await_in_order(attempt, work(runtime))
        with raising_for_langgraph():
            action = Action(node, coroutine=lambda _, config: work(_of_task(runtime, config)))
            return await _start(attempt, call, action)

    setattr(ToolNode, private.FIND_TOOL_CALLS, find_calls)
    setattr(ToolNode, private.RUN_TOOL_CALL, run_call)
    setattr(ToolNode, private.ARUN_TOOL_CALL, arun_call)


def _way(attempt: TaskAttempt | None, calls: int) -> Way | None:
    if attempt is None:
        return None
    if calls == 1 and attempt.in_program_order():
        return "in order"
    # A step that was stored without such tasks would not find their subgraphs' checkpoints.
    has_tasks = attempt.run.place.saver and not attempt.task.checkpoint.counts_all_calls
    return "as tasks" if has_tasks else None


def _start(attempt: TaskAttempt, call: Any, action: Action) -> Any:
    node = tool_call_node(attempt, replace(action, needs=("config",)))
    number = attempt.numbering.of(ascii((call["id"], call["name"])))
    return attempt.start_task(node, call, number)


def _of_task(runtime: Any, config: Any) -> Any:
    """A call's runtime, with the config of the task that the call has become."""
    var_child_runnable_config.set(config)
    return replace(runtime, config=config)


def _send_output(runtime: Any) -> None:
    """Let `emit_output_delta` reach the `tools` stream, in a call's own thread or asyncio task."""
    if attempt := attempt_of(runtime.config):
        private.TOOL_OUTPUT_WRITER.set(partial(send_output_delta, attempt, runtime.tool_call_id))
