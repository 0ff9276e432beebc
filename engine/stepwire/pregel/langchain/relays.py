"""Callback handlers that pass what a task's models and tools do to the run's streams."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.outputs import LLMResult

from stepwire.pregel.messages_mode import NOSTREAM, sent_ids
from stepwire.pregel.task_attempt import TaskAttempt
from stepwire.pregel.tools_mode import ToolReport

T = TypeVar("T")


def relays_for(attempt: TaskAttempt) -> list[BaseCallbackHandler]:
    """Models stream if their tokens are wanted or are timed."""
    modes, timeout = attempt.run.modes, (attempt.part_of or attempt).task.timeout
    relays: list[BaseCallbackHandler] = []
    if "messages" in modes or (timeout and timeout.idle_seconds):
        relays.append(_TokenRelay(attempt))
    if "tools" in modes:
        relays.append(_ToolRelay(attempt))
    if dialect := attempt.run.graph.dialect:
        relays += dialect.relays(attempt)
    return relays


def remove_relays(manager: BaseCallbackManager) -> None:
    """A relay speaks for one task, so no other task may inherit it."""
    for relay in [handler for handler in manager.handlers if isinstance(handler, Relay)]:
        manager.remove_handler(relay)


class Relay(BaseCallbackHandler):
    run_inline = True


class _ToolRelay(Relay):
    """Passes the calls of a task's LangChain tools to the `tools` stream."""

    def __init__(self, attempt: TaskAttempt) -> None:
        self._attempt = attempt
        self._reports: dict[UUID, ToolReport] = {}

    def on_tool_start(
        self, serialized: dict[str, Any], *_: Any, run_id: UUID, **details: Any
    ) -> None:
        if NOSTREAM in (details.get("tags") or ()):
            return
        attempt, call_id, input = self._attempt, details.get("tool_call_id"), details.get("inputs")
        if "tool_call_id" not in details and attempt.part_of and not self._reports:
            # langchain-core 0.3 tells nothing of the call, which is the argument of its task.
            call_id, input = attempt.task.arg["id"], attempt.task.arg["args"]
        self._reports[run_id] = report = ToolReport(attempt, call_id or str(run_id))
        report.start(serialized["name"], input)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if report := self._reports.pop(run_id, None):
            report.finish(output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if report := self._reports.pop(run_id, None):
            report.fail(error)


@dataclass(slots=True)
class _ModelCall:
    metadata: dict[str, Any]
    message_id: str | None = None


class _TokenRelay(Relay):
    """Passes what a task's chat models say to the `messages` stream."""

    def __init__(self, attempt: TaskAttempt) -> None:
        self._attempt = attempt
        self._send = attempt.sender("messages")
        self._sent = sent_ids(attempt.run)
        self._calls: dict[UUID, _ModelCall] = {}

    def on_chat_model_start(self, *_: Any, run_id: UUID, **details: Any) -> None:
        tags = [tag for tag in details.get("tags") or () if not tag.startswith("seq:step:")]
        if NOSTREAM not in tags:
            metadata = {**self._attempt.metadata, **(details.get("metadata") or {})}
            self._calls[run_id] = _ModelCall((metadata | {"tags": tags}) if tags else metadata)

    def on_llm_new_token(self, *_: Any, run_id: UUID, chunk: Any = None, **__: Any) -> None:
        call, message = self._calls.get(run_id), getattr(chunk, "message", None)
        if call is None or message is None:
            if self._attempt.events_are_progress:
                self._attempt.heartbeat()
            return
        if call.message_id is None:
            call.message_id = message.id or f"lc_run--{run_id}"
            self._sent.add(call.message_id)
        if message.id != call.message_id:
            message.id = call.message_id  # The reply is merged from these, and so keeps the id.
        self._send((message, call.metadata))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        call = self._calls.pop(run_id, None)
        if call is None or call.message_id is not None or not any(response.generations):
            return
        message = getattr(response.generations[0][0], "message", None)
        if message is not None and message.id not in self._sent:
            self._sent.add(message.id)
            self._send((message, call.metadata))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._calls.pop(run_id, None)

    # A model streams, even under `invoke`, when one of its handlers has these two methods.

    def tap_output_iter(self, run_id: UUID, output: T) -> T:
        return output

    def tap_output_aiter(self, run_id: UUID, output: T) -> T:
        return output
