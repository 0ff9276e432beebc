"""Runs one task: its node, its routers, its timeout, its retries and its cache."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from functools import cache
from math import inf
from time import monotonic
from typing import Any, Literal, TypeVar

from stepwire.answers import is_invalid_resume
from stepwire.cache import HAS_SCOPES, BaseCache
from stepwire.checkpoints.format import decode_writes, encode_writes
from stepwire.constants import Write
from stepwire.copying import copy_containers
from stepwire.errors import GraphChangedError, NodeTimeoutError
from stepwire.messages.forms import CURRENT_FORM
from stepwire.policies import CachePolicy, TimeoutPolicy
from stepwire.pregel.caching import cache_key
from stepwire.pregel.calls import TaskRunner
from stepwire.pregel.context import RunContext
from stepwire.pregel.messages_mode import note_input, send_new_messages
from stepwire.pregel.task_attempt import CURRENT, TaskAttempt
from stepwire.pregel.tasks import Task
from stepwire.scheduling import BoundedTaskGroup
from stepwire.signals import GraphBubbleUp, ParentCommand, signal_in

T = TypeVar("T")


def run_with_retry(task: Task, run: RunContext, runner: TaskRunner) -> Awaitable[list[Write]]:
    """The task's writes, routing included. A failed attempt leaves none behind."""
    attempt = TaskAttempt(task, run, runner)
    return _run_with_retries(attempt) if task.timeout or task.node.retry else _run_attempt(attempt)


async def _run_with_retries(attempt: TaskAttempt) -> list[Write]:
    task, run, timeout = attempt.task, attempt.run, attempt.task.timeout
    while True:
        try:
            return await (
                _run_attempt_within(timeout, attempt) if timeout else _run_attempt(attempt)
            )
        except Exception as error:
            if not is_recoverable(error):
                raise
            policy = next((policy for policy in task.node.retry if policy.covers(error)), None)
            if policy is None or attempt.number >= policy.max_attempts or not run.alive:
                raise
        await run.scheduler.sleep(policy.delay(attempt.number))
        attempt = attempt.next_attempt()


def is_recoverable(error: BaseException) -> bool:
    """Whether it is a failure that a retry or an error handler may deal with."""
    is_failure = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
    return is_failure and not (is_invalid_resume(error) or isinstance(error, GraphChangedError))


async def run_cached(
    task: Task, run: RunContext, runner: TaskRunner, results: BaseCache, policy: CachePolicy
) -> list[Write]:
    if run.resources.cache_scope is None and HAS_SCOPES.is_set():
        return await run_with_retry(task, run, runner)
    name, key = policy.name or task.node.name, cache_key(task, run, policy)
    if (hit := results.get(name, key)) is not None:
        task.cached = True
        return decode_writes(hit, {})
    writes = await run_with_retry(task, run, runner)
    results.set(name, key, encode_writes(writes, {}), policy.ttl)
    return writes


async def route(attempt: TaskAttempt, result: Any, writes: list[Write]) -> list[Write]:
    """The writes, and after them those of the node's routers."""
    task, node = attempt.task, attempt.task.node
    final = task.alone and not node.retry and not node.handler
    values = task.channels.preview(writes, final=final)
    for router in node.routers:
        state, action = router.read(values), router.action
        if type(result) is dict and router.sees_result and type(state) is dict:
            state = state if state.keys() >= result.keys() else result | state
        if attempt.trace:
            writes += router.write(await attempt.trace.route(action, state))
            continue
        direct_call = (
            action.direct_call if action.run_inline or attempt.run.scheduler.blocking else None
        )
        writes += router.write(
            direct_call(state) if direct_call else await attempt.call(action, state)
        )
    return writes


def call_in_order(function: Callable[[], T]) -> T:
    """Call code that is in its node's program order, though a library has moved it to a thread."""
    return function()


async def await_in_order(attempt: TaskAttempt, coroutine: Awaitable[T]) -> T:
    """`call_in_order`, for code that a library has moved to an asyncio task."""
    outer, attempt.coroutine = attempt.coroutine, coroutine
    try:
        return await coroutine
    finally:
        attempt.coroutine = outer


@cache
def langchain_bridge() -> Any:
    """The module that speaks to LangChain, for callers that have seen that it is imported."""
    from stepwire.pregel import langchain

    return langchain


def _run_attempt(attempt: TaskAttempt) -> Awaitable[list[Write]]:
    CURRENT.set(attempt)
    CURRENT_FORM.set(attempt.run.graph.message_form)
    if "langchain_core" not in sys.modules:
        return _perform(attempt)
    attended: Awaitable[list[Write]] = langchain_bridge().attend(attempt, _perform)
    return attended


async def _perform(attempt: TaskAttempt) -> list[Write]:
    task, run = attempt.task, attempt.run
    node = task.node
    try:
        value = task.read()
        given = note_input(run, value) if "messages" in run.modes and not node.hidden else None
        if node.retry:
            value = copy_containers(value)
        try:
            for action in node.actions:
                direct_call = action.direct_call if run.scheduler.blocking else None
                if direct_call:
                    value = direct_call(value)
                else:
                    value = await (attempt.trace or attempt).call(action, value)
        except (ParentCommand, ExceptionGroup) as error:
            if (signal := signal_in(error)) is None:
                raise
            if not isinstance(signal, ParentCommand) or signal.command.graph is not None:
                raise signal from None
            value = list(signal.commands) if signal.commands[1:] else signal.command
            if run.graph.dialect:  # On LangGraph, a handoff's messages are only in the update.
                given = None
        if attempt.calls:
            await attempt.calls.wait()
        if attempt.trace:
            attempt.trace.output = value
        writes = node.write(value)
        if attempt.calls:
            attempt.extra_writes += attempt.calls.extra_writes()
        if extra := attempt.extra_writes:
            writes = writes + extra if task.is_call else extra + writes
        if node.routers:
            writes = await route(attempt, value, writes)
        if given is not None:
            send_new_messages(attempt, given, value, writes)
        return writes
    except BaseException as error:
        try:
            if attempt.calls and isinstance(error, GraphBubbleUp):
                await attempt.calls.wait(error)
        finally:
            attempt.abandoned = True
            if attempt.calls:
                await attempt.calls.stop()
        raise
    finally:
        if attempt.is_in_cycle:
            attempt.release()


async def _run_attempt_within(policy: TimeoutPolicy, attempt: TaskAttempt) -> list[Write]:
    results: list[list[Write] | BaseException] = []

    async def work() -> None:
        try:
            results.append(await _run_attempt(attempt))
        except BaseException as error:
            results.append(error)

    attempt.events_are_progress = policy.refresh_on == "auto"
    attempt.progress_at = started = monotonic()
    ended = attempt.run.scheduler.signal()
    group = BoundedTaskGroup(attempt.run.scheduler, 1, ended)
    group.add(work)
    try:
        while group.workers:
            await ended.wait(_time_left(policy, attempt, started))
    except BaseException:
        attempt.abandoned = True
        await group.stop()
        raise
    if isinstance(results[0], BaseException):
        raise results[0]
    return results[0]


def _time_left(policy: TimeoutPolicy, attempt: TaskAttempt, started: float) -> float:
    run, idle = policy.run_seconds, policy.idle_seconds
    deadlines: list[tuple[float, Literal["run", "idle"]]] = [
        (started + (run or inf), "run"),
        (attempt.progress_at + (idle or inf), "idle"),
    ]
    deadline, kind = min(deadlines)
    if (now := monotonic()) >= deadline:
        name = attempt.task.node.name
        raise NodeTimeoutError(name, now - started, kind=kind, idle_timeout=idle, run_timeout=run)
    return deadline - now
