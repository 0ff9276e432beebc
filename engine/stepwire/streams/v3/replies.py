"""One message of a model, as `run.messages` yields it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stepwire.messages import CHUNK, as_message
from stepwire.messages.wire import wire_to_plain
from stepwire.streams.v3.blocks import BlockEvents, Event
from stepwire.streams.v3.pump import Pump, Recording


class MessageStream(Recording[Event]):
    """Iterate it for its events, or `text`, `reasoning` or `tool_calls` for their deltas."""

    def __init__(self, pump: Pump, message_id: str, node: str, namespace: Sequence[str]) -> None:
        super().__init__(pump, self._message)
        self.message_id = message_id
        self.node = node
        self.namespace = list(namespace)
        self.text: Recording[str] = Recording(pump, "".join)
        self.reasoning: Recording[str] = Recording(pump, "".join)
        self.tool_calls: Recording[Event] = Recording(pump, self._finished_calls)
        self._blocks = BlockEvents()
        self._pieces: list[Any] = []
        self._written: list[str] = []
        self._shown: defaultdict[int, list[str]] = defaultdict(list)
        self._starts: dict[int, Event] = {}

    @property
    def output(self) -> Any:
        """The whole message. In an async run, await it."""
        return self.get() if self._pump.blocking else self

    def feed(self, piece: Any, wire: Mapping[str, Any]) -> list[Event]:
        """The events of a piece. A transformer may edit them before they come to `record`."""
        self._pieces.append(piece)
        events = list(self._blocks.feed(wire))
        self._written += [event.get("delta", {}).get("text", "") for event in events]
        return events

    def close(self, error: BaseException | None = None) -> None:
        super().close(error)
        for part in (self.text, self.reasoning, self.tool_calls):
            part.close(error)

    def record(self, events: Iterable[Event]) -> None:
        added = list(events)
        self.items += added
        for event in added:
            if event["event"] == "content-block-start":
                self._starts[event["index"]] = event["content"]
            elif delta := event.get("delta"):
                if "args" in delta:
                    start = self._starts[event["index"]]
                    self.tool_calls.items.append(start | {"args": delta["args"]})
                elif "text" in delta:
                    self._add_text(event["index"], delta["text"])
                else:
                    self.reasoning.items.append(delta["reasoning"])
            elif event["event"] == "content-block-finish" and event["content"]["type"] == "text":
                # A transformer may hold text back until its block is whole.
                whole, shown = event["content"]["text"], "".join(self._shown[event["index"]])
                if whole.startswith(shown):
                    self._add_text(event["index"], whole[len(shown) :])
            elif event["event"] == "message-finish":
                self.close()

    def _add_text(self, index: int, text: str) -> None:
        if text:
            self._shown[index].append(text)
            self.text.items.append(text)

    def _finished_calls(self, _: list[Event]) -> list[Event]:
        blocks = [event["content"] for event in self.items if "content" in event]
        return [block for block in blocks if block.get("type") == "tool_call"]

    def _message(self, _: list[Event]) -> Any:
        """Text that a transformer has edited, as by redacting it, is edited here too."""
        message, text = self._joined(), "".join(self.text.items)
        if text == "".join(self._written):
            return message
        if isinstance(message, dict):
            return type(message)(message, content=text)
        return message.model_copy(update={"content": text})

    def _joined(self) -> Any:
        first, *rest = self._pieces
        if first.type != CHUNK:
            return first
        if isinstance(first, dict):
            return wire_to_plain(self._blocks.reply.message())
        return as_message(first + rest if rest else first, "langchain")
