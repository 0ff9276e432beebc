"""A message as the events of the content-block protocol."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from stepwire.messages.assembly import CALL, Block, Reply

Event = dict[str, Any]

_CALL_NAMES = frozenset({"id", "name", "index"})


class BlockEvents:
    """Turns one message's chunks, or the whole of it, into events from its start to its finish."""

    reply: Reply
    """What has been fed so far. It is there from the first chunk on."""

    def __init__(self) -> None:
        self.done = False
        self._started = False

    def feed(self, wire: Mapping[str, Any]) -> Iterator[Event]:
        """The events that a chunk or a message, as `message_to_wire` gives it, adds."""
        if not self._started:
            self._started, self.reply = True, Reply(wire)
            role = wire["type"] if wire["type"] in ("human", "system", "tool") else "ai"
            yield {"event": "message-start", "role": role, "id": self.reply.id}
        for block, text in self.reply.add(wire):
            if text is None:
                yield {
                    "event": "content-block-start",
                    "index": block.index,
                    "content": _start(block),
                }
            else:
                yield {
                    "event": "content-block-delta",
                    "index": block.index,
                    "delta": _delta(block, text),
                }
        if self.reply.finished:
            yield from self.finish()

    def finish(self) -> Iterator[Event]:
        self.done, usage = True, self.reply.usage
        for block in self.reply.blocks:
            yield {
                "event": "content-block-finish",
                "index": block.index,
                "content": block.standard(),
            }
        yield {"event": "message-finish"} | ({"usage": usage} if usage else {})


def _start(block: Block) -> dict[str, Any]:
    if block.kind == CALL:
        names = {key: value for key, value in block.fields.items() if key in _CALL_NAMES}
        return {"type": CALL, **names, "args": ""}
    return block.fields if block.kind == "non_standard" else {"type": block.kind, block.kind: ""}


def _delta(block: Block, text: str) -> dict[str, str]:
    if block.kind == CALL:
        return {"type": "tool-call-delta", "args": text}
    return {"type": f"{block.kind}-delta", block.kind: text}
