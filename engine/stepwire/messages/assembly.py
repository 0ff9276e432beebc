"""Puts a reply together from its chunks: the one place that does, for the engine and the service.

Invariants:
- Nothing is lost. `message()` has each block as its provider gave it, with every field.
- Pieces with one `index` are one block. Their text is joined, and their other fields are merged.
- Each block also has a standard form, for the content-block protocol, in which thinking is
  `reasoning` and a tool call appears once.

The chunks `[{"type": "thinking", "thinking": "Hm", "index": 0}]` and
`[{"type": "thinking", "signature": "s", "index": 0}]` make one block. The message has it as
`{"type": "thinking", "thinking": "Hm", "signature": "s", "index": 0}`, and its standard form is
`{"type": "reasoning", "reasoning": "Hm", "signature": "s"}`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from stepwire.messages.wire import message_to_wire, parse_tool_calls

CALL = "tool_call_chunk"

_TEXT_KINDS = {"text": "text", "reasoning": "reasoning", "thinking": "reasoning"}
"""The standard type of each block that holds text under the name of its own type."""
_REPEATED_CALLS = frozenset(
    {"tool_use", "input_json_delta", "function_call", "tool_call", "invalid_tool_call", CALL}
)
"""Blocks that only repeat what a message says in its tool calls."""
_GROWING_FIELDS = frozenset(
    {"annotations", "args", "arguments", "citations", "content", "data", "partial_json"}
    | {"reasoning", "reasoning_content", "reasoning_details", "refusal", "summary", "text"}
    | {"thinking", "thinking_blocks", "transcript"}
)
"""Fields that come in pieces. In any other, a value that comes again is only repeated."""


@dataclass(slots=True)
class Block:
    kind: str
    """Its type in the standard form."""
    fields: dict[str, Any]
    """All but its text."""
    index: int | None
    """Its place among the standard blocks, if it is one of them."""
    parts: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """Kept joined, since a message may be asked for after every token."""
        self.parts = ["".join(self.parts)]
        return self.parts[0]

    def as_given(self) -> dict[str, Any]:
        if self.kind == CALL:
            return {"args": self.text} | self.fields
        has_text = self.kind in _TEXT_KINDS and (self.text or self.kind == "text")
        return self.fields | {self.fields["type"]: self.text} if has_text else self.fields

    def standard(self) -> dict[str, Any]:
        if self.kind == CALL:
            calls = parse_tool_calls([self.as_given()])
            return (calls["tool_calls"] or calls["invalid_tool_calls"])[0]
        if self.kind not in _TEXT_KINDS:
            return self.fields
        others = self.fields.keys() - {"index", self.fields["type"]}
        return {key: self.fields[key] for key in others} | {"type": self.kind, self.kind: self.text}


Growth: TypeAlias = list[tuple[Block, str | None]]
"""Each block that a chunk starts, with None, and each that it extends, with the new text."""


class Reply:
    """Takes chunks as `message_to_wire` gives them. A whole message is a reply of one chunk."""

    def __init__(self, first: Mapping[str, Any]) -> None:
        self.id: str | None = first.get("id")
        self.finished = False
        self.usage: dict[str, Any] | None = None
        self.blocks: list[Block] = []
        """The standard blocks, in the order in which they started."""
        self._name = first.get("name")
        self._by_key: dict[Hashable, Block] = {}
        self._content: list[Block] = []
        self._is_text = True
        self._additional_kwargs: dict[str, Any] = {}
        self._response_metadata: dict[str, Any] = {}

    def add(self, chunk: Mapping[str, Any]) -> Growth:
        growth: Growth = []
        is_whole = not chunk["type"].endswith("Chunk")
        self.finished = is_whole or chunk.get("chunk_position") == "last"
        if extras := chunk.get("additional_kwargs"):
            self._add_extras(extras, growth)
        if isinstance(content := chunk["content"], list):
            self._is_text = self._is_text and not content
            for item in content:
                self._add_content(item, growth, is_whole=is_whole)
        elif content:
            self._add_text(str(content), growth)
        if is_whole:
            for call in (*chunk.get("tool_calls", ()), *chunk.get("invalid_tool_calls", ())):
                self._start(object(), CALL, dict(call), growth)
        elif fragments := chunk.get("tool_call_chunks"):
            for fragment in fragments:
                self._add_call(fragment, growth)
        if usage := chunk.get("usage_metadata"):
            self.usage = _sum(self.usage, usage)
        if metadata := chunk.get("response_metadata"):
            self._response_metadata = self._response_metadata | metadata
        return growth

    def message(self) -> dict[str, Any]:
        """What has arrived so far, as `message_to_wire` gives a message."""
        if self._is_text:
            content: Any = "".join(block.text for block in self._content)
        else:
            content = [block.as_given() for block in self._content]
        return message_to_wire(
            {
                "type": "ai",
                "id": self.id,
                "name": self._name,
                "content": content,
                "tool_calls": [block.as_given() for block in self.blocks if block.kind == CALL],
                "usage_metadata": self.usage,
                "additional_kwargs": self._additional_kwargs,
                "response_metadata": self._response_metadata,
            }
        )

    def _add_text(self, text: str, growth: Growth) -> None:
        block = self._by_key.get("text")
        if block is None:
            block = self._start("text", "text", {"type": "text"}, growth)
            self._content.append(block)
        block.parts.append(text)
        growth.append((block, text))

    def _add_extras(self, extras: Mapping[str, Any], growth: Growth) -> None:
        self._additional_kwargs = _merged(self._additional_kwargs, extras)
        text = extras.get("reasoning_content") or extras.get("reasoning")
        if text and isinstance(text, str):
            block = self._by_key.get("reasoning") or self._start(
                "reasoning", "reasoning", {"type": "reasoning"}, growth
            )
            _extend(block, text, growth)

    def _add_content(self, item: Any, growth: Growth, *, is_whole: bool) -> None:
        fields = dict(item) if isinstance(item, dict) else {"type": "text", "text": str(item)}
        given, index = str(fields.get("type")), fields.get("index")
        kind = _TEXT_KINDS.get(given)
        text = fields.pop(given) if kind and fields.get(given) else ""
        stands_alone = is_whole or (index is None and not kind)
        key = object() if stands_alone else (kind, str(index))
        if block := self._by_key.get(key):
            block.fields = _merged(block.fields, fields)
        elif given in _REPEATED_CALLS:
            block = self._by_key[key] = Block("non_standard", fields, None)
            self._content.append(block)
        else:
            block = self._start(key, kind or "non_standard", fields, growth)
            self._content.append(block)
        _extend(block, str(text), growth)

    def _add_call(self, fragment: Mapping[str, Any], growth: Growth) -> None:
        index = fragment.get("index")
        key = (CALL, fragment.get("id") or object()) if index is None else (CALL, index)
        names = {name: fragment.get(name) for name in ("id", "name")}
        block = self._by_key.get(key) or self._start(key, CALL, names | {"index": index}, growth)
        for name, value in names.items():  # Either may come after the call's first fragment.
            if value and not block.fields[name]:
                block.fields[name] = value
            elif value and name == "name" and value != block.fields[name]:
                block.fields[name] += value
        _extend(block, fragment.get("args") or "", growth)

    def _start(self, key: Hashable, kind: str, fields: dict[str, Any], growth: Growth) -> Block:
        block = self._by_key[key] = Block(kind, fields, len(self.blocks))
        self.blocks.append(block)
        growth.append((block, None))
        return block


def _extend(block: Block, text: str, growth: Growth) -> None:
    if text:
        block.parts.append(text)
        growth.append((block, text))


def _merged(old: Any, new: Any, name: str = "") -> Any:
    """A field's value once another piece of it has come. Neither argument is changed."""
    if new is None or name == "type" or (name and name not in _GROWING_FIELDS and old == new):
        return new if old is None else old
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value, key) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        items = list(old)
        for item in new:
            at = next((at for at, known in enumerate(items) if _continues(known, item)), None)
            if at is None:
                items.append(item)
            else:
                items[at] = _merged(items[at], item)
        return items
    return old + new if isinstance(old, str) and isinstance(new, str) else new


def _continues(known: Any, item: Any) -> bool:
    return (
        isinstance(known, dict)
        and isinstance(item, dict)
        and item.get("index") is not None
        and known.get("index") == item["index"]
        and item.get("type") in (None, known.get("type"))
    )


def _sum(usage: Any, more: Any) -> Any:
    """As in LangChain, a chunk counts only the tokens that no earlier one has counted."""
    if isinstance(usage, dict) and isinstance(more, dict):
        return usage | {key: _sum(usage.get(key), count) for key, count in more.items()}
    return usage + more if isinstance(usage, int) and isinstance(more, int) else more
