"""Streams the messages of a subgraph that has the name of the node that calls it.

LangGraph tells a node's end by its name, so it takes such a subgraph's output for the node's too.
Supervisors and swarms name each agent's node after the agent. Their clients are sent a worker's
tool calls and results when the worker ends, even those that the node then leaves out.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

from stepwire.pregel.context import RunContext
from stepwire.pregel.driver import Driver
from stepwire.pregel.messages_mode import note_input, send_new_messages
from stepwire.pregel.observed import Observer
from stepwire.pregel.task_attempt import TaskAttempt


def observer(run: RunContext) -> Observer | None:
    caller = cast(TaskAttempt, run.caller)
    node = caller.task.node
    is_heard = "messages" in caller.run.modes and not node.hidden
    return _send_output if is_heard and run.graph.name == node.name else None


@asynccontextmanager
async def _send_output(driver: Driver, input: Any) -> AsyncIterator[None]:
    run = driver.context
    caller = cast(TaskAttempt, run.caller)
    unnamed = note_input(caller.run, input)
    yield
    output = driver.result().values
    writes = list(output.items()) if isinstance(output, dict) else [("", output)]
    metadata = run.config.get("metadata", {}) | caller.metadata | {"checkpoint_ns": caller.ns}
    send_new_messages(caller, unnamed, None, writes, metadata)
