"""Lets LangChain's models and tools see the task that calls them, and reports runs to its tracers.

The engine loads this package only in a program that has imported LangChain.
"""

from __future__ import annotations

from collections.abc import Awaitable

from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables.config import var_child_runnable_config

from stepwire.constants import Write
from stepwire.control import Command
from stepwire.pregel.langchain.config import CURRENT_CONFIG
from stepwire.pregel.langchain.relays import relays_for
from stepwire.pregel.langchain.tracing import GRAPH_TRACE, Perform, graph_trace
from stepwire.pregel.task_attempt import TaskAttempt

__all__ = ["attend", "graph_trace"]

# A LangChain tool turns whatever it returns into text, unless that has this empty base class.
Command.__bases__ += (ToolOutputMixin,)


def attend(attempt: TaskAttempt, perform: Perform) -> Awaitable[list[Write]]:
    """Make an attempt with the task's config as the one that LangChain uses when given none."""
    trace = GRAPH_TRACE.get()
    if trace and trace.run is attempt.run:
        return trace.task(attempt, perform)
    attempt.config_callbacks = relays_for
    var_child_runnable_config.set(CURRENT_CONFIG)
    return perform(attempt)
