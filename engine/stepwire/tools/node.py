"""The node that runs a model's tool calls.

Each call is a task of its own, known by the call's id and not by its place. So an answer reaches
only the call that asked, and a call that has finished is not repeated by a resume or a retry.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Literal, Self

from stepwire.constants import END, RETURN, Config
from stepwire.current import current_attempt
from stepwire.errors import GraphChangedError, InvalidGraphError
from stepwire.graph.nodes import NodeBuilder, RunnableNode
from stepwire.messages import CHUNK, as_message, is_message, message_to_wire
from stepwire.messages.broken_calls import broken_call_result
from stepwire.messages.wire import calls_to_answer
from stepwire.pregel.task_attempt import TaskAttempt, calling_attempt
from stepwire.pregel.tasks import Task
from stepwire.pregel.tools_mode import ToolReport
from stepwire.scheduling import BLOCKING, BoundedTaskGroup, Scheduler, run_without_loop
from stepwire.signals import GraphBubbleUp, combined_signal, signal_in
from stepwire.spec.actions import Action
from stepwire.spec.nodes import PregelNode, select
from stepwire.tools.injection import ToolRuntime
from stepwire.tools.results import (
    ErrorPolicy,
    as_answers,
    as_update,
    explain_bad_arguments,
    explainer_for,
    tool_message,
)
from stepwire.tools.tool import ToolCall, tool_for


@dataclass(frozen=True)
class ToolCallRequest:
    """What `wrap_tool_call` is given. `tool` is None if the model named no known tool."""

    tool_call: ToolCall
    tool: Any
    state: Any
    runtime: ToolRuntime

    def override(self, **fields: Any) -> Self:
        return replace(self, **fields)


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to "tools" if the last message has calls, even broken ones, and else to the end."""
    messages = _history(state, messages_key)
    if not messages:
        raise ValueError(f"No messages found in input state under {messages_key!r}.")
    return "tools" if calls_to_answer(message_to_wire(messages[-1])) else END


class ToolNode:
    """Runs the tool calls of the latest AI message concurrently, and returns their messages.

    By default the model is told of arguments that don't fit, and any other error fails the node.
    """

    __stepwire_kind__ = "tools"

    def __init__(
        self,
        tools: Sequence[Any],
        *,
        name: str = "tools",
        tags: Sequence[str] | None = None,
        handle_tool_errors: ErrorPolicy = explain_bad_arguments,
        messages_key: str = "messages",
        wrap_tool_call: Callable[..., Any] | None = None,
        awrap_tool_call: Callable[..., Awaitable[Any]] | None = None,
    ) -> None:
        self.name = name
        self.tags = tuple(tags or ())
        self._tools = {tool.name: tool for tool in map(tool_for, tools)}
        if len(self._tools) < len(tools):
            raise InvalidGraphError("Two tools have the same name, so a model can't choose one.")
        self.tools_by_name = {name: tool.source for name, tool in self._tools.items()}
        self._handled, self._explain = explainer_for(handle_tool_errors)
        self._key = messages_key
        self._wrap, self._awrap = wrap_tool_call, awrap_tool_call

    def as_action(self) -> Action:
        return Action(self, coroutine=self._run_as_node, scheduler_aware=True)

    def invoke(self, input: Any, config: Config | None = None) -> Any:
        attempt = calling_attempt(config)
        if attempt and attempt.runner and (attempt.run.scheduler.blocking or not _on_event_loop()):
            return run_without_loop(self._answer(input, attempt, BLOCKING))
        return self._alone().invoke(input, config)

    async def ainvoke(self, input: Any, config: Config | None = None) -> Any:
        attempt = calling_attempt(config)
        if attempt and attempt.runner and not attempt.run.scheduler.blocking:
            return await self._answer(input, attempt, attempt.run.scheduler)
        return await self._alone().ainvoke(input, config)

    def with_fallbacks(self, fallbacks: Sequence[Any], **options: Any) -> Any:
        """The node as a LangChain Runnable with fallbacks."""
        as_runnable = import_module("langchain_core.runnables").RunnableLambda
        runnable = as_runnable(self.invoke, afunc=self.ainvoke, name=self.name)
        return runnable.with_fallbacks(fallbacks, **options)

    def _alone(self) -> RunnableNode:
        """A node whose run owns the calls, for a caller that is in none or can't wait for them."""
        return replace(NodeBuilder().do(self).build(), name=self.name)

    async def _run_as_node(self, input: Any) -> Any:
        attempt = current_attempt("a ToolNode")
        return await self._answer(input, attempt, attempt.run.scheduler)

    async def _answer(self, input: Any, attempt: TaskAttempt, waiter: Scheduler) -> Any:
        calls, state, key = self._read(input, attempt)
        run_call = partial(self._run_call, attempt, state)
        action = Action(self, coroutine=run_call, scheduler_aware=True)
        node = tool_call_node(attempt, action, self.tags)
        attempt.tool_rounds += 1
        # A call's number outlasts an edit to the calls around it.
        identities = (ascii((attempt.tool_rounds, call["id"], call["name"])) for call in calls)
        numbered = zip(calls, map(attempt.numbering.of, identities), strict=True)
        tasks = [attempt.task.child(_naming(node, call), call, number) for call, number in numbered]
        await _run_together(tasks, attempt, waiter)
        attempt.extra_writes += [write for task in tasks for write in (task.writes or ())[1:]]
        return as_update([answer for task in tasks for answer in _result(task)], key)

    def _read(self, input: Any, attempt: TaskAttempt) -> tuple[list[ToolCall], Any, str | None]:
        """The calls, the state that tools are shown, and the key under which they are answered."""
        messages = _history(input, self._key)
        if not messages:
            raise ValueError(f"No message found in input under {self._key!r}.")
        if isinstance(messages[-1], dict) and messages[-1].get("type") == "tool_call":
            state = select(attempt.run.graph.stream_channels)(attempt.task.channels.values)
            return list(messages), {} if state is None else state, self._key
        for message in filter(is_message, reversed(messages)):
            if (wire := message_to_wire(message))["type"] in ("ai", CHUNK):
                return calls_to_answer(wire), input, None if messages is input else self._key
        raise ValueError("No AIMessage found in input, so there are no tool calls to run.")

    async def _run_call(self, caller: TaskAttempt, state: Any, call: ToolCall) -> list[Any]:
        if call.get("type") == "invalid_tool_call":
            return [as_message(broken_call_result(call))]
        attempt = current_attempt("a tool")
        attempt.part_of, attempt.events_are_progress = caller, caller.events_are_progress
        scheduler = attempt.run.scheduler
        runtime = _tool_runtime(attempt, state, call, list(self.tools_by_name.values()))
        request = ToolCallRequest(call, self.tools_by_name.get(call["name"]), state, runtime)
        if self._awrap and not scheduler.blocking:
            pending = self._awrap(request, partial(self._execute, scheduler=scheduler))
        elif self._wrap:
            wrapped = partial(
                self._wrap,
                request,
                lambda edited: run_without_loop(self._execute(edited, BLOCKING)),
            )
            pending = scheduler.call(wrapped)
        elif self._awrap:
            raise TypeError("awrap_tool_call is async: use ainvoke() or astream().")
        else:
            return _listed(await self._execute(request, scheduler))
        return _listed(await self._explained(pending, call))

    async def _execute(self, request: ToolCallRequest, scheduler: Scheduler) -> Any:
        call = request.tool_call
        if request.tool is None:
            known = ", ".join(self._tools)
            complaint = f"Error: {call['name']} is not a valid tool, try one of [{known}]."
            return tool_message(call, complaint, "error")
        tool = self._tools.get(call["name"])
        if tool is None or tool.source is not request.tool:
            tool = tool_for(request.tool)
        runtime = replace(request.runtime, state=request.state)
        pending = tool.run(call, runtime, scheduler)
        attempt = calling_attempt(runtime.config)
        if attempt and "tools" in attempt.run.modes and not tool.has_callbacks:
            pending = self._reported(pending, call, ToolReport(attempt, call["id"]))
        return await self._explained(pending, call)

    async def _reported(self, pending: Awaitable[Any], call: ToolCall, report: ToolReport) -> Any:
        report.start(call["name"], call["args"])
        try:
            answer = await self._answered(pending, call)
        except BaseException as error:
            report.fail(error)
            raise
        report.finish(answer)
        return answer

    async def _explained(self, pending: Awaitable[Any], call: ToolCall) -> Any:
        """A call's answer, which for an error that the node handles is its explanation."""
        try:
            return await self._answered(pending, call)
        except self._handled as error:
            if signal_in(error) or isinstance(error, GraphChangedError):
                raise
            return tool_message(call, self._explain(error), "error")

    async def _answered(self, pending: Awaitable[Any], call: ToolCall) -> Any:
        answers = as_answers(await pending, call, self._key)
        return answers[0] if len(answers) == 1 else answers


def tool_call_node(attempt: TaskAttempt, action: Action, tags: Sequence[str] = ()) -> PregelNode:
    """The node of a task that runs one call. To streams and tracers, it is part of its caller."""
    caller = attempt.task.node
    return PregelNode(
        caller.name,
        triggers=(),
        read=select([]),
        actions=(action,),
        write=lambda answers: [(RETURN, answers)],
        metadata=caller.metadata,
        tags=(*caller.tags, *tags),
        hidden=True,
    )


def _naming(node: PregelNode, call: ToolCall) -> PregelNode:
    """The metadata ties a tool's spans, tokens and subgraphs to the call that they are part of."""
    return replace(node, metadata={**node.metadata, "lc_tool_call_id": call["id"]})


async def _run_together(tasks: Sequence[Task], attempt: TaskAttempt, waiter: Scheduler) -> None:
    """Run the tasks that have no stored outcome. One that fails lets the others finish."""
    runner = attempt.runner
    assert runner
    group = BoundedTaskGroup(
        attempt.run.scheduler, runner.concurrency(threaded=True), waiter.signal()
    )
    try:
        for task in tasks:
            runner.admit(task)
            if not task.ended:
                group.add(partial(runner.run_call, task, attempt))
        await group.wait()
    except BaseException:
        if waiter is attempt.run.scheduler:
            await group.stop()
        raise
    errors = [task.error for task in tasks if task.error]
    if errors:
        failures = [error for error in errors if not isinstance(error, GraphBubbleUp)]
        raise failures[0] if failures else combined_signal(errors) or errors[0]


def _result(task: Task) -> list[Any]:
    if not task.writes:
        raise asyncio.CancelledError
    return _listed(task.writes[0][1])


def _tool_runtime(
    attempt: TaskAttempt, state: Any, call: ToolCall, tools: list[Any]
) -> ToolRuntime:
    runtime = attempt.runtime
    return ToolRuntime(
        state=state,
        context=runtime.context,
        config=attempt.config,
        stream_writer=runtime.stream_writer,
        tool_call_id=call["id"],
        store=runtime.store,
        tools=tools,
        execution_info=runtime.execution_info,
        server_info=runtime.server_info,
    )


def _history(state: Any, key: str) -> Any:
    if isinstance(state, list):
        return state
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def _listed(answers: Any) -> list[Any]:
    return answers if isinstance(answers, list) else [answers]


def _on_event_loop() -> bool:
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False
