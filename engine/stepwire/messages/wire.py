"""Any message, as LangGraph's clients read it and as OpenAI's API takes it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from stepwire.messages.recognition import CHUNK, as_dict, is_langchain_message
from stepwire.plain_message import MESSAGE_TYPES, PlainMessage

REASONING_FIELDS = {
    "reasoning_content": str,
    "reasoning": str,
    "reasoning_details": list,
    "thinking_blocks": list,
    "extra_content": dict,
}
"""Where OpenAI-compatible providers put a reply's reasoning and signatures, and want them back."""
CALL_EXTRAS = "tool_call_extras"
"""A reply's key for the other fields of its calls, such as thought signatures, by the calls' ids.

They can't stay in the calls, since LangChain refuses a call that has an unknown field.
"""

_CALL_FIELDS = frozenset({"id", "type", "index", "function", "name", "args", "error", "extras"})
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
_NOT_PLAIN_FIELDS = ("type", "additional_kwargs", "tool_call_chunks", "chunk_position")
_RESERVED_KEYS = frozenset({"role", "type", "content", "id", "name", "response_metadata"}).union(
    *_WIRE_FIELDS.values()
)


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
        fields = {**fields, **tool_calls_of(fields)}
        wire |= {key: fields[key] for key in ("tool_calls", "invalid_tool_calls")}
    if kind == CHUNK:
        wire["tool_call_chunks"] = wire["tool_call_chunks"] or []
    others = {key: value for key, value in fields.items() if key not in wire and key != "role"}
    wire["additional_kwargs"] = {**others, **(fields.get("additional_kwargs") or {})}
    return wire


def wire_to_plain(wire: Mapping[str, Any]) -> PlainMessage:
    """Return a flat message as a plain one, which has only the fields that say something."""
    kind = wire["type"]
    extras = dict(wire["additional_kwargs"])
    role = extras.pop("__openai_role__", None) or _OPENAI_ROLES.get(kind, kind)
    message = PlainMessage(role=role, content=wire["content"])
    if kind == "chat":  # LangChain's message of any role.
        message["type"] = kind
    for key, value in wire.items():
        is_empty = value is None or (key != "artifact" and value in ([], {}))
        if not is_empty and key not in _NOT_PLAIN_FIELDS:
            message[key] = value
    reserved = {key: extras.pop(key) for key in _RESERVED_KEYS.intersection(extras)}
    message.update(extras, **({"additional_kwargs": reserved} if reserved else {}))
    return message


def message_to_openai(message: Any) -> dict[str, Any]:
    """Return any message as an item of `messages` in a request to OpenAI's chat completions.

    A reply keeps its reasoning and its signatures. Other fields stay out: providers refuse them.
    """
    wire = message_to_wire(message)
    item = {"role": _OPENAI_ROLES.get(wire["type"], wire["type"]), "content": wire["content"]}
    if wire["type"] == "tool":
        return item | {"tool_call_id": wire["tool_call_id"]}
    if wire["name"]:
        item["name"] = wire["name"]
    if item["role"] != "assistant":
        return item
    extras = wire["additional_kwargs"]
    for key, kind in REASONING_FIELDS.items():
        if isinstance(extras.get(key), kind):
            item[key] = extras[key]
    for call in calls_to_answer(wire):
        # Some providers parse the arguments of old calls too. A broken call's result quotes them.
        args = call["args"] if isinstance(call.get("args"), dict) else {}
        function = {"name": call["name"], "arguments": json.dumps(args, ensure_ascii=False)}
        item.setdefault("tool_calls", []).append(
            {"id": call["id"], "type": "function", "function": function}
            | extras.get(CALL_EXTRAS, {}).get(call["id"], {})
        )
    return item


def calls_to_answer(wire: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the calls of a flat message that need a result, those with broken arguments too."""
    broken = [
        call | {"type": "invalid_tool_call", "name": call.get("name") or "unknown"}
        for call in wire.get("invalid_tool_calls", ())
        if call.get("id")
    ]
    return [*wire.get("tool_calls", ()), *broken]


def call_extras(call: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that a provider has added to a call, or to a fragment of one."""
    return {key: call[key] for key in call if key not in _CALL_FIELDS and call[key] is not None}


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


def tool_calls_of(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that a dict's calls amount to."""
    given = fields.get("tool_calls") or ()
    calls: dict[str, Any] = parse_tool_calls(given)
    calls["invalid_tool_calls"] += fields.get("invalid_tool_calls") or ()
    if extras := {call.get("id"): found for call in given if (found := call_extras(call))}:
        calls[CALL_EXTRAS] = extras
    return calls
