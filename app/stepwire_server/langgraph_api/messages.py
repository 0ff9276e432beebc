"""Gives plain-dict messages the flat form that LangChain's messages have, and clients expect.

As in the engine's `messages` mode, a message is a dict with an id, content and a message's role,
that is the value of a key of the state or an item of such a list. Nothing deeper is touched.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from stepwire import is_message, message_to_wire
from stepwire.messages import CHUNK
from stepwire_server.json_text import dumps, loads

Message: TypeAlias = Mapping[str, Any]
"""In its flat form."""

_CORE_FIELDS = {"role", "type", "content", "id"}
_BLANKS = {role: message_to_wire((role, "")) for role in ("user", "assistant", "human", "ai")}
_BLANK_CHUNK = message_to_wire({"type": CHUNK, "content": ""})
_TOKEN_FIELDS = _CORE_FIELDS | {"tool_call_chunks", "chunk_position"}


def wire_json(mode: str, data: bytes) -> bytes:
    """The payload of an event of that mode. It is parsed only if it may hold a plain message."""
    if mode not in _CONVERTERS or not _may_hold_plain_messages(data):
        return data
    return dumps(read_wired(mode, data))


def read_wired(mode: str, data: bytes) -> Any:
    """The same payload, for a caller that wants it parsed."""
    return _CONVERTERS[mode](loads(data))


def wire_state(state: Any) -> Any:
    """A state, or an update to one."""
    if isinstance(state, dict) and not is_message(state):
        return {key: _wire_value(value) for key, value in state.items()}
    return _wire_value(state)


def wire_message(message: Any) -> Any:
    """What the `messages` mode has sent, whether whole or a chunk."""
    if message.keys() == _TOKEN_FIELDS and message["type"] == CHUNK:  # Most tokens, much faster.
        token = _BLANK_CHUNK | message
        del token["role"]
        return token
    is_flat = "additional_kwargs" in message and ("role" not in message or _is_generic(message))
    try:
        return message if is_flat else message_to_wire(message)
    except (AttributeError, TypeError):  # Nothing has checked a dict's other fields.
        core = {key: message[key] for key in message.keys() & _CORE_FIELDS}
        others = {key: value for key, value in message.items() if key not in core}
        return message_to_wire(core | {"additional_kwargs": others})


def _is_generic(message: Mapping[str, Any]) -> bool:
    """LangChain's message of any role has a `role` even in its flat form."""
    return message.get("type") in ("chat", "ChatMessageChunk")


def _may_hold_plain_messages(data: bytes) -> bool:
    """Within a string quotes are escaped, so these find only keys."""
    contents = data.count(b'"content":')
    if not contents or b'"role":' in data:
        return contents > 0
    # A flat message has `additional_kwargs` too, and a search result, say, has no `type`.
    return contents != data.count(b'"additional_kwargs":') and b'"type":' in data


def _wire_value(value: Any) -> Any:
    return list(map(_wire_item, value)) if isinstance(value, list) else _wire_item(value)


def _wire_item(item: Any) -> Any:
    if not isinstance(item, dict) or "content" not in item or not isinstance(item.get("id"), str):
        return item
    role = item.get("role") or item.get("type")
    if not isinstance(role, str):
        return item
    if len(item) == 3 and role in _BLANKS:  # Most of a long chat, ten times as fast.
        return {**_BLANKS[role], "content": item["content"] or "", "id": item["id"]}
    return wire_message(item) if is_message(item) else item


def _wire_updates(updates: Any) -> Any:
    if not isinstance(updates, dict):
        return updates
    return {
        node: list(map(wire_state, update)) if isinstance(update, list) else wire_state(update)
        for node, update in updates.items()
    }


def _wire_report(report: dict[str, Any]) -> dict[str, Any]:
    """Of a task or a checkpoint."""
    states = {key: wire_state(report[key]) for key in report.keys() & {"input", "result", "values"}}
    tasks = {"tasks": list(map(_wire_report, report["tasks"]))} if "tasks" in report else {}
    return report | states | tasks


_CONVERTERS: Mapping[str, Callable[[Any], Any]] = {
    "values": wire_state,
    "updates": _wire_updates,
    "messages": wire_message,
    "tasks": _wire_report,
    "checkpoints": _wire_report,
    "debug": lambda event: event | {"payload": _wire_report(event["payload"])},
}
