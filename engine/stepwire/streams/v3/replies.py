"""One message of a model, as `run.messages` yields it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

from stepwire.copying import copy_containers
from stepwire.messages import CHUNK, as_message, message_to_wire
from stepwire.messages.assembly import Block
from stepwire.messages.wire import wire_to_plain
from stepwire.streams.v3.blocks import BlockEvents, Event
from stepwire.streams.v3.pump import Pump, Recording

_TEXT_KINDS = ("text", "reasoning")
_CALL_KINDS = ("tool_call", "invalid_tool_call")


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
        # By each block's index, as the transformers have left them.
        self._starts: dict[int, Event] = {}
        self._finishes: dict[int, Event] = {}
        self._texts: defaultdict[int, list[str]] = defaultdict(list)

    @property
    def output(self) -> Any:
        """The whole message. In an async run, await it."""
        return self.get() if self._pump.blocking else self

    def feed(self, piece: Any, wire: Mapping[str, Any]) -> list[Event]:
        """The events of a piece. A transformer may edit them before they come to `record`."""
        self._pieces.append(piece)
        # Copies, so that an edit in place reaches neither the reply's blocks nor the state.
        return [
            copy_containers(event) if "content" in event else event
            for event in self._blocks.feed(wire)
        ]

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
                    self._texts[event["index"]].append(delta["args"])
                    self.tool_calls.items.append(start | {"args": delta["args"]})
                else:
                    kind = "text" if "text" in delta else "reasoning"
                    self._add_text(event["index"], kind, delta[kind])
            elif event["event"] == "content-block-finish":
                self._finish_block(event["index"], event["content"])
            elif event["event"] == "message-finish":
                self.close()

    def _finish_block(self, index: int, block: Event) -> None:
        self._finishes[index] = block
        if (kind := block["type"]) in _TEXT_KINDS:
            # A transformer may hold text back until its block is whole.
            shown = "".join(self._texts[index])
            if block[kind].startswith(shown):
                self._add_text(index, kind, block[kind][len(shown) :])

    def _add_text(self, index: int, kind: str, text: str) -> None:
        if text:
            self._texts[index].append(text)
            (self.text if kind == "text" else self.reasoning).items.append(text)

    def _finished_calls(self, _: list[Event]) -> list[Event]:
        return _of_type("tool_call", self._finishes.values())

    def _message(self, _: list[Event]) -> Any:
        """What a transformer has edited, as by redacting it, is edited here too."""
        message = self._joined()
        written = self._blocks.reply.blocks
        blocks = list(starmap(self._as_shown, enumerate(written)))
        if blocks == [block.standard() for block in written]:
            return message
        wire = message_to_wire(message)
        edits = self._edited_fields(wire, blocks)
        if isinstance(message, dict):
            return wire_to_plain(wire | edits)
        return message.model_copy(update=edits)

    def _as_shown(self, index: int, written: Block) -> Event:
        """A block as its finish shows it, if it has one, with the text of its deltas."""
        texts = self._texts[index]
        if (block := self._finishes.get(index)) is None:
            return replace(written, parts=texts).standard()
        return block | {written.kind: "".join(texts)} if written.kind in _TEXT_KINDS else block

    def _edited_fields(self, wire: Mapping[str, Any], blocks: list[Event]) -> dict[str, Any]:
        """The fields as the events show them. A provider's own copies of them are left out."""
        edits: dict[str, Any] = {
            "tool_calls": _of_type("tool_call", blocks),
            "invalid_tool_calls": _of_type("invalid_tool_call", blocks),
            "additional_kwargs": {},
        }
        if isinstance(wire["content"], list):
            edits["content"] = [block for block in blocks if block.get("type") not in _CALL_KINDS]
            # LangChain would otherwise read these standard blocks as the provider's.
            edits["response_metadata"] = wire["response_metadata"] | {"output_version": "v1"}
        else:
            edits["content"] = "".join(self.text.items)
            if reasoning := "".join(self.reasoning.items):
                edits["additional_kwargs"] = {"reasoning_content": reasoning}
        return edits

    def _joined(self) -> Any:
        first, *rest = self._pieces
        if first.type != CHUNK:
            return first
        if isinstance(first, dict):
            return wire_to_plain(self._blocks.reply.message())
        return as_message(first + rest if rest else first, "langchain")


def _of_type(kind: str, blocks: Iterable[Event]) -> list[Event]:
    return [block for block in blocks if block.get("type") == kind]
