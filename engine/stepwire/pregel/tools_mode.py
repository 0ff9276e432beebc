"""The `tools` mode. A call starts, may send parts of its output, and then finishes or fails."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from stepwire.pregel.task_attempt import TaskAttempt
from stepwire.signals import GraphDrained, GraphInterrupt

_RUNNING: WeakKeyDictionary[TaskAttempt, set[str]] = WeakKeyDictionary()
"""The ids of the calls that each attempt has reported as started, and not yet as ended."""


class ToolReport:
    """Sends the events of one call of a tool."""

    def __init__(self, attempt: TaskAttempt, call_id: str) -> None:
        self._send = attempt.sender("tools")
        self._running = _RUNNING.setdefault(attempt, set())
        self._call_id = call_id

    def start(self, name: str, input: dict[str, Any] | None) -> None:
        self._running.add(self._call_id)
        self._report("tool-started", tool_name=name, **({} if input is None else {"input": input}))

    def add_output(self, delta: Any) -> None:
        self._report("tool-output-delta", delta=delta)

    def finish(self, output: Any) -> None:
        self._running.discard(self._call_id)
        self._report("tool-finished", output=output)

    def fail(self, error: BaseException) -> None:
        """A call that pauses has not failed: it starts again when the run is resumed."""
        self._running.discard(self._call_id)
        if not isinstance(error, GraphInterrupt | GraphDrained):
            self._report("tool-error", message=str(error))

    def _report(self, event: str, **details: Any) -> None:
        self._send({"event": event, "tool_call_id": self._call_id, **details})


def send_output_delta(attempt: TaskAttempt, call_id: str | None, delta: Any) -> None:
    """A delta is sent only between its call's start and end. Sent or not, it is progress."""
    attempt.note_progress()
    if call_id is not None and call_id in _RUNNING.get(attempt, ()):
        ToolReport(attempt, call_id).add_output(delta)
