"""Closes the tool calls that a stopped run has left in a history.

Providers refuse a history in which a call is not followed by its result. Each result takes the
shape of its call: LangChain's, that of either of OpenAI's APIs, or Anthropic's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from stepwire.messages.broken_calls import result_id
from stepwire.messages.forms import form_of
from stepwire.messages.history import as_message, new_id
from stepwire.messages.recognition import CHUNK, is_langchain_message, is_message
from stepwire.plain_message import PlainMessage

NO_RESULT = (
    "This call has no result: the run was stopped before it returned one. "
    "If it had started, it may have taken effect."
)

_REPLIES = ("assistant", "ai", CHUNK)
_SDKS = ("openai.", "anthropic.")


def closed_histories(
    values: Mapping[str, Any], input: Any, finished: Iterable[Any] = ()
) -> dict[str, list[Any]]:
    """Each of a state's lists that has open calls, with those calls closed.

    A call that the new `input` answers is left to it. `finished` has the tool messages of calls
    that did return, though their node never did.
    """
    results = {_text(message, "tool_call_id"): message for message in filter(is_message, finished)}
    closed = {}
    for key, history in values.items():
        if (
            isinstance(history, list)
            and any(map(_calls, history))
            and _is_conversation(key, history)
        ):
            given = input if isinstance(input, list) else _get(input, key)
            made = _close(history, given if isinstance(given, list) else [given], results)
            if list(map(id, made)) != list(map(id, history)):
                closed[key] = made
    return closed


def _is_conversation(key: str, items: list[Any]) -> bool:
    """A list of nothing but replies, such as drafts to choose from, is no history."""
    return key == "messages" or any(_kind(item) not in _REPLIES for item in items)


def _close(history: list[Any], incoming: list[Any], results: Mapping[Any, Any]) -> list[Any]:
    """Works from the end, because some models use a call's id again in a later turn."""
    edits = {name: message for message in incoming if (name := _text(message, "id"))}
    answered = {call_id for message in incoming for call_id in _answers(message)}
    turns = _turns(history)
    # A call can have one result only, so the input's takes the place of a tool's.
    turns[-1][1:] = [
        result
        for result in turns[-1][1:]
        if _text(result, "id") in edits or answered.isdisjoint(_answers(result))
    ]
    for turn in reversed(turns):
        answered.update(call_id for message in turn for call_id in _answers(message))
        calls = _calls(edits.get(_text(turn[0], "id"), turn[0]))
        if unanswered := {key: name for key, name in calls.items() if key not in answered}:
            turn.extend(_results(turn[0], unanswered, results))
        if calls:
            answered -= calls.keys()
            results = {}
    return [message for turn in turns for message in turn]


def _turns(history: Sequence[Any]) -> list[list[Any]]:
    """Each message, with the tool messages that directly follow it."""
    turns: list[list[Any]] = []
    for message in history:
        if turns and _text(message, "tool_call_id"):
            turns[-1].append(message)
        else:
            turns.append([message])
    return turns


def _calls(message: Any) -> dict[str, str]:
    """The names of the tools that a message calls, by the calls' ids."""
    kind = _kind(message)
    if kind == "function_call":
        return _names([message], "call_id")
    if kind not in _REPLIES:
        return {}
    return _names(_listed_calls(message) or _blocks(message, "tool_use"), "id")


def _kind(message: Any) -> str:
    """Empty for an object of the project's own class, beside which no result of ours would fit."""
    is_known = isinstance(message, dict) or is_langchain_message(message)
    if is_known or type(message).__module__.startswith(_SDKS):
        return _text(message, "role") or _text(message, "type")
    return ""


def _names(calls: Iterable[Any], id_field: str) -> dict[str, str]:
    return {
        call_id: _text(_get(call, "function") or call, "name")
        for call in calls
        if (call_id := _text(call, id_field))
    }


def _listed_calls(message: Any) -> list[Any]:
    return [*_items(message, "tool_calls"), *_items(message, "invalid_tool_calls")]


def _answers(message: Any) -> list[str]:
    """The ids of the calls to which a message holds the results."""
    if call_id := _text(message, "tool_call_id"):
        return [call_id]
    if _text(message, "type") == "function_call_output":
        return [_text(message, "call_id")]
    return [_text(block, "tool_use_id") for block in _blocks(message, "tool_result")]


def _results(asker: Any, calls: Mapping[str, str], finished: Mapping[Any, Any]) -> Iterator[Any]:
    if _text(asker, "type") == "function_call":
        for call_id in calls:
            yield {"type": "function_call_output", "call_id": call_id, "output": NO_RESULT}
    elif _blocks(asker, "tool_use") and not _listed_calls(asker):
        blocks = [
            {"type": "tool_result", "tool_use_id": call_id, "content": NO_RESULT, "is_error": True}
            for call_id in calls
        ]
        yield _like(asker, {"role": "user", "content": blocks})
    else:
        for call_id, name in calls.items():
            if call_id in finished:
                yield as_message(finished[call_id], form_of(asker))
            else:
                result = {"role": "tool", "tool_call_id": call_id, "content": NO_RESULT}
                yield _like(asker, result, name=name or None, status="error")


def _like(asker: Any, fields: dict[str, Any], **details: Any) -> Any:
    """A message of the asker's kind. A bare dict may go to a provider as it is, so stays bare."""
    message_id = result_id(_text(asker, "id") or new_id(), fields.get("tool_call_id"))
    if is_langchain_message(asker):
        return as_message({**fields, **details, "id": message_id}, "langchain")
    if isinstance(asker, PlainMessage):
        return PlainMessage(fields, **details, id=message_id)
    if not _text(asker, "role"):
        fields["type"] = fields.pop("role")
    return fields | {"id": message_id} if _text(asker, "id") else fields


def _blocks(message: Any, kind: str) -> list[Any]:
    return [block for block in _items(message, "content") if _text(block, "type") == kind]


def _items(item: Any, field: str) -> Sequence[Any]:
    value = _get(item, field)
    return value if isinstance(value, list | tuple) else ()


def _text(item: Any, field: str) -> str:
    value = _get(item, field)
    return value if isinstance(value, str) else ""


def _get(item: Any, field: str) -> Any:
    """A field of a dict or an object. A state's lists may hold anything."""
    fields = item if isinstance(item, Mapping) else getattr(item, "__dict__", {})
    return fields.get(field)
