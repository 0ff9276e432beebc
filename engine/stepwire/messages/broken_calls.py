"""Answers the tool calls whose arguments can't be read, which no tool will ever be given.

Providers refuse a history in which a call has no result. `ToolNode` answers such a call at once.
If a router passes it over, `add_messages` answers it when the conversation moves on.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from stepwire.messages.forms import PlainForm
from stepwire.messages.wire import parse_tool_calls


def broken_call_result(call: Mapping[str, Any]) -> dict[str, Any]:
    """The tool message that tells a model what was wrong with its call."""
    content = (
        f"Error: the call of {call.get('name')} was not run, because its arguments are not a JSON "
        f"object: {call.get('args')!s:.500}\n Please fix the error and try again."
    )
    about = {"name": call.get("name"), "tool_call_id": call["id"], "status": "error"}
    return {"role": "tool", "content": content, **about}


def result_id(asker_id: str, call_id: str | None) -> str:
    """A graph and its subgraph may both answer a call. With one id, their results merge."""
    return str(uuid5(NAMESPACE_OID, ascii((asker_id, call_id))))


def with_broken_calls_answered(history: list[Any], added: int, form: PlainForm) -> list[Any]:
    """The history with a result for each broken call, but those that a node may yet answer.

    A user's turn has the whole history checked. After any other write, its end is enough.
    """
    end = history[-added - 1 : -1]
    last = _fields(history[-1]) if history else {}
    is_new_turn = last.get("role", last.get("type")) in ("user", "human")
    if not (
        (is_new_turn and any(form.values_of(history, "invalid_tool_calls")))
        or any(map(_broken_calls, end))
    ):
        return history
    answered: list[Any] = []
    owed: dict[str, dict[str, Any]] = {}
    for message in history:
        if message.type == "tool":
            owed.pop(getattr(message, "tool_call_id", ""), None)
        else:
            answered += map(form.convert, owed.values())
            owed = {
                call["id"]: broken_call_result(call) | {"id": result_id(message.id, call["id"])}
                for call in _broken_calls(message)
            }
        answered.append(message)
    return answered


def _broken_calls(message: Any) -> list[Any]:
    """A plain message has its calls as they were given, so their arguments may still be text."""
    fields = _fields(message)
    broken = fields.get("invalid_tool_calls") or []
    if fields is message and fields.get("tool_calls"):
        with suppress(AttributeError, TypeError):  # They may be anything, an SDK's objects too.
            broken = [*broken, *parse_tool_calls(fields["tool_calls"])["invalid_tool_calls"]]
    return [call for call in broken if call.get("id")] if broken else []


def _fields(message: Any) -> Mapping[str, Any]:
    return message if isinstance(message, dict) else vars(message)
