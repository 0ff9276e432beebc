"""Puts a model's reply together from its chunks, block by block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from stepwire import message_to_wire
from stepwire.messages import CHUNK, parse_tool_calls
from stepwire_server.json_text import dumps

Message: TypeAlias = Mapping[str, Any]
"""In its flat form."""

_TEXT_KEYS = {"text": "text", "reasoning": "reasoning", "thinking": "reasoning"}
_PROVIDERS_TOOL_CALLS = frozenset(
    {"tool_use", "input_json_delta", "function_call", "tool_call", "tool_call_chunk"}
)
"""Blocks that only repeat what a message says in its tool calls."""
_CALL = "tool_call_chunk"


@dataclass(slots=True)
class Block:
    index: int
    start: dict[str, Any]
    """The block before it had any text."""
    parts: list[str] = field(default_factory=list)

    def delta(self, text: str) -> dict[str, str]:
        kind = self.start["type"]
        if kind == _CALL:
            return {"type": "tool-call-delta", "args": text}
        return {"type": f"{kind}-delta", kind: text}

    @property
    def text(self) -> str:
        """Kept joined, since the `messages` mode asks for it after every token."""
        if len(self.parts) > 1:
            self.parts = ["".join(self.parts)]
        return "".join(self.parts)

    def whole(self) -> dict[str, Any]:
        kind, text = self.start["type"], self.text
        if kind != _CALL:
            return self.start | {kind: text} if self.parts else self.start
        calls = parse_tool_calls([self.start | {"args": text}])
        return (calls["tool_calls"] or calls["invalid_tool_calls"])[0]


class Reply:
    """A whole message counts as a reply of one chunk."""

    def __init__(self, first: Message) -> None:
        self.blocks: dict[object, Block] = {}
        self.finished = False
        self.fields = {"id": first.get("id"), "name": first.get("name"), "usage_metadata": None}
        self._response_metadata: dict[str, Any] = {}

    def add(self, chunk: Message) -> Iterator[tuple[Block, str | None]]:
        """Yields each block that the chunk starts, with None, or extends, with the new text."""
        is_whole = chunk["type"] != CHUNK
        self.finished = is_whole or chunk.get("chunk_position") == "last"
        if usage := chunk.get("usage_metadata"):
            self.fields["usage_metadata"] = _sum(self.fields["usage_metadata"], usage)
        self._response_metadata |= chunk.get("response_metadata") or {}
        for key, start, text in (*_content(chunk["content"]), *_calls(chunk, is_whole=is_whole)):
            if (block := self.blocks.get(key)) is None:
                block = self.blocks[key] = Block(len(self.blocks), start)
                yield block, None
            elif start["type"] == _CALL:  # Its name and id may come after its first fragment.
                block.start = start | {name: value for name, value in block.start.items() if value}
            if text:
                block.parts.append(text)
                yield block, text

    def message(self) -> dict[str, Any]:
        """What has arrived so far."""
        calls = [
            block.start | {"args": block.text}
            for block in self.blocks.values()
            if block.start["type"] == _CALL
        ]
        blocks = [block.whole() for block in self.blocks.values() if block.start["type"] != _CALL]
        is_text = all(block["type"] == "text" for block in blocks)
        content = "".join(block["text"] for block in blocks) if is_text else blocks
        whole = {"type": "ai", "content": content, "response_metadata": self._response_metadata}
        return message_to_wire(self.fields | whole | {"tool_calls": calls})


def _sum(usage: Any, more: Any) -> Any:
    """As in LangChain, a chunk counts only the tokens that no earlier one has counted."""
    if isinstance(usage, dict) and isinstance(more, dict):
        return usage | {key: _sum(usage.get(key), count) for key, count in more.items()}
    return usage + more if isinstance(usage, int) and isinstance(more, int) else more


_Piece: TypeAlias = tuple[object, dict[str, Any], str]
"""Which block it belongs to, how that block starts, and its text."""


def _content(content: Any) -> Iterator[_Piece]:
    for item in content if isinstance(content, list) else [content]:
        block = item if isinstance(item, dict) else {"type": "text", "text": str(item or "")}
        given = str(block.get("type"))
        if kind := _TEXT_KEYS.get(given):
            if text := block.get(given):
                yield (kind, str(block.get("index"))), {"type": kind, kind: ""}, str(text)
        elif given not in _PROVIDERS_TOOL_CALLS:
            yield object(), {"type": "non_standard", **block}, ""


def _calls(chunk: Message, *, is_whole: bool) -> Iterator[_Piece]:
    whole = [*chunk.get("tool_calls", ()), *chunk.get("invalid_tool_calls", ())]
    for call in whole if is_whole else chunk.get("tool_call_chunks") or ():
        index, args = call.get("index"), call.get("args") or ""
        start = {"type": _CALL, "id": call.get("id"), "name": call.get("name"), "args": ""}
        text = args if isinstance(args, str) else dumps(args).decode()
        yield object() if index is None else (_CALL, index), start, text
