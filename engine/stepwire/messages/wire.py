"""Any message, as LangGraph's clients read it and as OpenAI's API takes it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from stepwire.messages.recognition import CHUNK, as_dict, is_langchain_message
from stepwire.plain_message import MESSAGE_TYPES

_OPENAI_ROLES = {"human": "user", "ai": "assistant", CHUNK: "assistant"}
_AI_FIELDS: dict[str, Any] = {
    "tool_calls": None,
    "invalid_tool_calls": None,
    "usage_metadata": None,
}
_WIRE_FIELDS = {
    "ai": _AI_FIELDS,
    CHUNK: {**_AI_FIELDS, "tool_call_chunks": None, "chunk_position": None},
    "tool": {"tool_call_id": None, "artifact": None, "status": "success"},
}
"""What a message of each type has besides the common fields, and the default of each."""


def message_to_wire(message: Any) -> dict[str, Any]:
    """Return any message or chunk as the flat dict that LangGraph's clients read.

    The copy is shallow. A dict's keys that are no field of its type go to `additional_kwargs`.
    """
    if is_langchain_message(message):
        return {**vars(message), **(message.model_extra or {})}
    fields = as_dict(message)
    role = fields and (
        CHUNK if fields.get("type") == CHUNK else fields.get("role", fields.get("type"))
    )
    if not fields or not isinstance(role, str):
        raise ValueError(f"Expected a message, with a role and content, not {message!r:.200}.")
    kind = MESSAGE_TYPES.get(role, role)
    wire = {
        "content": fields.get("content") or "",
        "additional_kwargs": {},
        "response_metadata": fields.get("response_metadata") or {},
        "type": kind,
        "name": fields.get("name"),
        "id": fields.get("id"),
    }
    for key, default in _WIRE_FIELDS.get(kind, {}).items():
        wire[key] = fields.get(key, default)
    if "tool_calls" in wire:
        wire |= tool_calls_of(fields)
    if kind == CHUNK:
        wire["tool_call_chunks"] = wire["tool_call_chunks"] or []
    others = {key: value for key, value in fields.items() if key not in wire and key != "role"}
    wire["additional_kwargs"] = {**others, **(fields.get("additional_kwargs") or {})}
    return wire


def message_to_openai(message: Any) -> dict[str, Any]:
    """Return any message as an item of `messages` in a request to OpenAI's chat completions."""
    wire = message_to_wire(message)
    item = {"role": _OPENAI_ROLES.get(wire["type"], wire["type"]), "content": wire["content"]}
    if wire["type"] == "tool":
        return item | {"tool_call_id": wire["tool_call_id"]}
    if wire["name"]:
        item["name"] = wire["name"]
    for call in wire.get("tool_calls", ()):
        function = {"name": call["name"], "arguments": json.dumps(call["args"], ensure_ascii=False)}
        item.setdefault("tool_calls", []).append(
            {"id": call["id"], "type": "function", "function": function}
        )
    return item


def parse_tool_calls(calls: Iterable[Mapping[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Return calls, in OpenAI's form or LangChain's, as `tool_calls` and `invalid_tool_calls`."""
    valid, invalid = [], []
    for call in calls:
        function = call.get("function") or {"name": call.get("name"), "arguments": call.get("args")}
        args = function.get("arguments") or {}
        parsed = {"name": function.get("name"), "args": args, "id": call.get("id")}
        try:
            args = json.loads(args, strict=False) if isinstance(args, str) else args
            error = None if isinstance(args, dict) else "The arguments are not a JSON object."
        except (ValueError, RecursionError) as problem:
            error = f"The arguments are not valid JSON: {problem}"
        if error:
            invalid.append(parsed | {"error": error, "type": "invalid_tool_call"})
        else:
            valid.append(parsed | {"args": args, "type": "tool_call"})
    return {"tool_calls": valid, "invalid_tool_calls": invalid}


def tool_calls_of(fields: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    calls = parse_tool_calls(fields.get("tool_calls") or ())
    calls["invalid_tool_calls"] += fields.get("invalid_tool_calls") or ()
    return calls
