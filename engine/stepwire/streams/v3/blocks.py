"""A message as the events of the content-block protocol."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from stepwire.messages import CHUNK, parse_tool_calls

Event = dict[str, Any]


@dataclass(slots=True)
class _Block:
    index: int
    kind: str
    parts: list[str] = field(default_factory=list)
    call: dict[str, Any] = field(default_factory=dict)


class BlockEvents:
    """Turns one message's chunks, or the whole of it, into events from its start to its finish."""

    def __init__(self) -> None:
        self.done = False
        self._started = False
        self._blocks: dict[Hashable, _Block] = {}
        self._usage: dict[str, int] = {}

    def feed(self, wire: Mapping[str, Any]) -> Iterator[Event]:
        """The events that a chunk or a message, as `message_to_wire` gives it, adds."""
        whole = not wire["type"].endswith("Chunk")
        if not self._started:
            self._started = True
            role = "ai" if wire["type"] == CHUNK else wire["type"]
            yield {"event": "message-start", "role": role, "id": wire["id"]}
        for kind, text in _texts(wire):
            yield from self._text(kind, text)
        for position, fragment in enumerate(wire.get("tool_call_chunks", ())):
            yield from self._tool_call(fragment, position)
        for call in wire.get("tool_calls", ()) if whole else ():
            yield from self._whole_call(call)
        for name, count in (wire.get("usage_metadata") or {}).items():
            if isinstance(count, int):
                self._usage[name] = self._usage.get(name, 0) + count
        if whole or wire.get("chunk_position") == "last":
            yield from self.finish()

    def finish(self) -> Iterator[Event]:
        self.done = True
        for block in self._blocks.values():
            yield {"event": "content-block-finish", "index": block.index, "content": _final(block)}
        yield {"event": "message-finish"} | ({"usage": self._usage} if self._usage else {})

    def _open(self, key: Hashable, content: dict[str, Any], **call: Any) -> Event:
        block = self._blocks[key] = _Block(len(self._blocks), content["type"], call=call)
        return {"event": "content-block-start", "index": block.index, "content": content}

    def _grow(self, key: Hashable, kind: str, name: str, text: str) -> Event:
        block = self._blocks[key]
        block.parts.append(text)
        delta = {"type": f"{kind}-delta", name: text}
        return {"event": "content-block-delta", "index": block.index, "delta": delta}

    def _text(self, kind: str, text: str) -> Iterator[Event]:
        if kind not in self._blocks:
            yield self._open(kind, {"type": kind, kind: ""})
        yield self._grow(kind, kind, kind, text)

    def _tool_call(self, fragment: Mapping[str, Any], position: int) -> Iterator[Event]:
        index = fragment.get("index")
        key = ("call", (fragment.get("id") or position) if index is None else index)
        names = {name: fragment.get(name) for name in ("id", "name")}
        if key not in self._blocks:
            start = {"type": "tool_call_chunk", **names, "args": "", "index": index}
            yield self._open(key, start, **names)
        call = self._blocks[key].call
        call |= {name: value for name, value in names.items() if not call[name]}
        if fragment.get("args"):
            yield self._grow(key, "tool-call", "args", fragment["args"])

    def _whole_call(self, call: Mapping[str, Any]) -> Iterator[Event]:
        start = {"type": "tool_call_chunk", "id": call["id"], "name": call["name"], "args": ""}
        yield self._open(len(self._blocks), start, **call)


def _texts(wire: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if reasoning := wire["additional_kwargs"].get("reasoning_content"):
        yield "reasoning", reasoning
    content = wire["content"]
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, str):
            kind, text = "text", block
        elif block.get("type") in ("reasoning", "thinking"):
            kind, text = "reasoning", block.get(block["type"])
        else:
            kind, text = "text", block.get("text") if block.get("type") == "text" else ""
        if text:
            yield kind, text


def _final(block: _Block) -> dict[str, Any]:
    text = "".join(block.parts)
    if block.kind != "tool_call_chunk":
        return {"type": block.kind, block.kind: text}
    parsed = parse_tool_calls([{"args": text, **block.call}])
    return (parsed["tool_calls"] or parsed["invalid_tool_calls"])[0]
