"""Transformers that give a run a projection of one stream mode."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

from stepwire.messages import is_message, message_to_wire
from stepwire.streams.v3.transformers import ProtocolEvent, StreamChannel, StreamTransformer


class _ModeTransformer(StreamTransformer):
    """Projects the payloads of its one mode, those of subgraphs aside, under the mode's name."""

    _native = True

    def __init__(self, scope: tuple[str, ...] = ()) -> None:
        super().__init__(scope)
        self._channel: StreamChannel[Any] = StreamChannel()

    def init(self) -> dict[str, Any]:
        return {self.required_stream_modes[0]: self._channel}

    def process(self, event: ProtocolEvent) -> bool:
        is_own = tuple(event["params"]["namespace"]) == self.scope
        if is_own and event["method"] in self.required_stream_modes:
            self._take(event["params"]["data"])
        return True

    def _take(self, payload: Any) -> None:
        self._channel.push(payload)


class UpdatesTransformer(_ModeTransformer):
    required_stream_modes = ("updates",)


class CustomTransformer(_ModeTransformer):
    required_stream_modes = ("custom",)


class CheckpointsTransformer(_ModeTransformer):
    required_stream_modes = ("checkpoints",)


class TasksTransformer(_ModeTransformer):
    required_stream_modes = ("tasks",)


class DebugTransformer(_ModeTransformer):
    required_stream_modes = ("debug",)


@dataclass(eq=False)
class ToolCallStream:
    """One call of a tool. Iterate it for its deltas, after which it has `output` or `error`."""

    tool_call_id: str
    tool_name: str
    input: dict[str, Any] | None
    output_deltas: StreamChannel[Any]
    output: Any = None
    error: str | None = None

    @property
    def completed(self) -> bool:
        return self.output_deltas.done

    def __iter__(self) -> Iterator[Any]:
        return iter(self.output_deltas)

    def __aiter__(self) -> AsyncIterator[Any]:
        return aiter(self.output_deltas)


class ToolCallTransformer(_ModeTransformer):
    """`run.tool_calls` has a `ToolCallStream` for each call."""

    required_stream_modes = ("tools",)

    def __init__(self, scope: tuple[str, ...] = ()) -> None:
        super().__init__(scope)
        self._running: dict[str, ToolCallStream] = {}

    def init(self) -> dict[str, Any]:
        return {"tool_calls": self._channel}

    def finalize(self) -> None:
        for call_id in list(self._running):
            self._end(call_id)

    def fail(self, err: BaseException) -> None:
        for call_id in list(self._running):
            self._end(call_id, error=str(err))

    def _take(self, payload: Any) -> None:
        event, call_id = payload["event"], payload["tool_call_id"]
        if event == "tool-started":
            self._end(call_id)  # An attempt that timed out leaves its call without an end.
            deltas = self._channel.sibling()
            call = ToolCallStream(call_id, payload["tool_name"], payload.get("input"), deltas)
            self._running[call_id] = call
            self._channel.push(call)
        elif event != "tool-output-delta":
            self._end(call_id, payload.get("output"), payload.get("message"))
        elif call_id in self._running:
            self._running[call_id].output_deltas.push(payload["delta"])

    def _end(self, call_id: str, output: Any = None, error: str | None = None) -> None:
        if call := self._running.pop(call_id, None):
            call.output = message_to_wire(output)["content"] if is_message(output) else output
            call.error = error
            call.output_deltas.close()
