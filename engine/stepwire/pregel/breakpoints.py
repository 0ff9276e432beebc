"""Where a step stands with its breakpoint.

The invariant: a breakpoint is passed only after it was reported to the caller. The state is stored
with the step, so that it holds through a drain or a crash.

    None      No breakpoint has been met. One before the step's nodes may still be.
    due       A node with `interrupt_after` has run, and the caller has yet to be told.
    reported  The run paused here, or in a subgraph of this step, and said so.
    passed    The step's tasks may run.

Take `interrupt_after=["draft"]`. The step that runs `draft` ends, and its checkpoint is stored as
`due`. The process dies. The next run reads `due`, so it runs nothing, reports the pause and stores
`reported`. Only `invoke(None)` after that makes it `passed`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, get_args

from stepwire.checkpoints.model import BreakpointState
from stepwire.pregel.tasks import Task

BreakpointEvent = Literal["guarded node ran", "run paused", "caller goes on", "step taken up"]

_ANY = (None, *get_args(BreakpointState))

TRANSITIONS: Mapping[BreakpointEvent, Mapping[BreakpointState | None, BreakpointState]] = {
    "guarded node ran": {None: "due"},
    "run paused": dict.fromkeys(_ANY, "reported"),
    "caller goes on": {"reported": "passed"},
    # Its tasks have begun, or a fork or an edit has chosen to start here.
    "step taken up": dict.fromkeys(_ANY, "passed"),
}
"""The state that each event leads to. One that is not listed stays as it is."""


def after(event: BreakpointEvent, state: BreakpointState | None) -> BreakpointState | None:
    return TRANSITIONS[event].get(state, state)


def chosen(given: Sequence[str] | None, compiled: Collection[str]) -> Collection[str]:
    """The nodes that a run guards: those of its call, or else its graph's. "*" is all of them."""
    if isinstance(given, str) and given != "*":
        return (given,)
    return given or compiled


def guards(breakpoints: Collection[str], tasks: Iterable[Task]) -> bool:
    if breakpoints == "*":
        return any(not task.node.hidden for task in tasks)
    return any(task.node.name in breakpoints for task in tasks)
