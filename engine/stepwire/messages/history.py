"""A chat history as a key of the state.

Messages are LangChain's objects in a program that has imported LangChain, and otherwise dicts
whose keys can also be read as attributes.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cache, partial
from importlib import import_module
from itertools import repeat
from operator import attrgetter
from typing import Annotated, Any, Literal, TypedDict, overload

from stepwire.messages.recognition import ROLES, as_dict, is_langchain_message, is_message
from stepwire.messages.wire import tool_calls_of
from stepwire.plain_message import PlainMessage

REMOVE_ALL_MESSAGES = "__remove_all__"
"""As the id of a removal, it drops every message before that removal."""

Format = Literal["langchain-openai"]

_BASIC_KEYS = frozenset({"role", "content", "id"})
_id_attribute = attrgetter("id")


class _PlainForm:
    """How messages are made and read without LangChain."""

    def ids_of(self, messages: Iterable[Any]) -> Iterator[Any]:
        return map(dict.get, messages, repeat("id"))

    def is_final(self, cls: type) -> bool:
        """Tell whether a history can hold instances of `cls` as they are."""
        return cls is PlainMessage

    def convert(self, message: Any) -> Any:
        fields = as_dict(message)
        if fields is None:
            raise NotImplementedError(
                f"Unsupported message type: {type(message)}. "
                "A message is a string, a (role, content) pair or a dict."
            )
        role = fields.get("role", fields.get("type"))
        if role is None or ("content" not in fields and role != "remove"):
            raise ValueError(
                f"A message dict must have 'role' and 'content' keys, got {message!r}."
            )
        if role not in ROLES:
            raise ValueError(f"Unexpected message type: {role!r}. Use one of {ROLES}.")
        return PlainMessage(fields)

    def to_openai(self, messages: list[Any]) -> list[Any]:
        raise ValueError("format='langchain-openai' needs LangChain: import langchain_core first.")


class _LangChainForm(_PlainForm):
    """How messages are made and read with LangChain."""

    def __init__(self) -> None:
        self.library = import_module("langchain_core.messages")
        self._whole, self._chunk = self.library.BaseMessage, self.library.BaseMessageChunk
        human, ai = self.library.HumanMessage, self.library.AIMessage
        self._classes = {"user": human, "human": human, "assistant": ai, "ai": ai}

    def ids_of(self, messages: Iterable[Any]) -> Iterator[Any]:
        return map(_id_attribute, messages)

    def is_final(self, cls: type) -> bool:
        bases = cls.__mro__
        return self._whole in bases and self._chunk not in bases

    def convert(self, message: Any) -> Any:
        if self.is_final(type(message)):
            return message
        fields = as_dict(message)
        if fields and _BASIC_KEYS.issuperset(fields):
            role, content = fields.get("role"), fields.get("content")
            if type(role) is type(content) is str and role in self._classes:
                # What LangChain would come to, in half the time.
                return self._classes[role](content=content, id=fields.get("id"))
        if isinstance(message, dict) and _is_removal(message):
            message = {"content": "", **message}
        elif isinstance(message, dict) and message.get("tool_calls"):
            message = {**message, **tool_calls_of(message)}  # LangChain raises on broken JSON.
        [message] = self.library.convert_to_messages([message])
        is_chunk = self._chunk in type(message).__mro__
        return self.library.message_chunk_to_message(message) if is_chunk else message

    def to_openai(self, messages: list[Any]) -> list[Any]:
        converted = self.library.convert_to_openai_messages(messages)
        return list(self.library.convert_to_messages(converted))


_PLAIN_FORM = _PlainForm()
_langchain_form = cache(_LangChainForm)


def _current_form() -> _PlainForm:
    return _langchain_form() if "langchain_core" in sys.modules else _PLAIN_FORM


@overload
def add_messages(left: Any, right: Any, *, format: Format | None = None) -> list[Any]: ...
@overload
def add_messages(*, format: Format | None = None) -> Callable[[Any, Any], list[Any]]: ...
def add_messages(left: Any = None, right: Any = None, *, format: Format | None = None) -> Any:
    """Return the history `left` with the messages of `right` merged in, by id.

    A message with a new id, or none, is appended; one with a known id replaces that message; a
    removal drops it. With only `format`, return a reducer that converts the history to it.
    """
    if left is None and right is None:
        return partial(add_messages, format=format)
    if left is None or right is None:
        raise ValueError(
            "Must specify non-null arguments for both 'left' and 'right'. "
            "To add no messages, write an empty list."
        )
    if format not in (None, "langchain-openai"):
        raise ValueError(f"Unrecognized format={format!r}. Expected 'langchain-openai' or None.")
    form = _current_form()
    updates = [form.convert(message) for message in _as_list(right)]
    start = 0
    for position, message in enumerate(updates):
        if message.id is None:
            message.id = new_id()
        elif message.id == REMOVE_ALL_MESSAGES and _is_removal(message):
            start = position + 1
    merged = _merge([] if start else _as_list(left), updates[start:], form)
    return form.to_openai(merged) if format else merged


def _merge(left: list[Any], updates: list[Any], form: _PlainForm) -> list[Any]:
    # A long history is checked and indexed with no Python code run per message.
    if all(map(form.is_final, set(map(type, left)))):
        merged = left.copy()
    else:
        merged = list(map(form.convert, left))
    clashing = {None, *form.ids_of(updates)}
    if (
        len(clashing) > len(updates)
        and not any(map(_is_removal, updates))
        and clashing.isdisjoint(form.ids_of(merged))
    ):
        merged += updates
        return merged
    return _edit(merged, updates, form)


def _edit(merged: list[Any], updates: list[Any], form: _PlainForm) -> list[Any]:
    positions = dict(zip(form.ids_of(merged), range(len(merged)), strict=True))
    if None in positions:
        identified = [_copy_with_id(old) if old.id is None else old for old in merged]
        return _edit(identified, updates, form)
    removed = set()
    for message in updates:
        if _is_removal(message):
            if message.id not in positions:
                raise ValueError(
                    f"Attempting to delete a message with an ID that doesn't exist ({message.id!r})"
                )
            removed.add(message.id)
        elif message.id in positions:
            merged[positions[message.id]] = message
            removed.discard(message.id)
        else:
            positions[message.id] = len(merged)
            merged.append(message)
    return [kept for kept in merged if kept.id not in removed] if removed else merged


class MessagesState(TypedDict):
    """A state whose one key is a chat history."""

    messages: Annotated[list[Any], add_messages]


def message_ids(items: Sequence[Any]) -> Iterable[Any]:
    """Return the ids of those items that are messages."""
    form = _current_form()
    if all(map(form.is_final, set(map(type, items)))):  # A history, read with no Python code.
        return form.ids_of(items)
    messages = filter(is_message, items)
    return (item.get("id") if isinstance(item, dict) else item.id for item in messages)


def as_message(message: Any) -> Any:
    """Return a message as a history would hold it, with an id."""
    return _with_id(_current_form().convert(message))


def with_ids(update: Any) -> Any:
    """Return a write to a history with an id on each message, so that a replay gives the same.

    A LangChain message gets its id in place, a dict is replaced by a new one, and a string or a
    pair becomes a message. What is none of these is left for the reducer to refuse.
    """
    if isinstance(update, list):
        return [_with_id(message) for message in update]
    return _with_id(update)


def _with_id(message: Any) -> Any:
    if isinstance(message, (str, tuple)):
        message = _current_form().convert(message)
    if type(message) is not dict and is_langchain_message(message):
        if message.id is None:
            message.id = new_id()
        return message
    fields = as_dict(message)
    if fields is None or fields.get("id") is not None or not is_message(fields):
        return message
    identified = {**fields, "id": new_id()}
    return PlainMessage(identified) if type(message) is PlainMessage else identified


def _is_removal(message: Any) -> bool:
    role = message.get("role", message.get("type")) if isinstance(message, dict) else message.type
    return bool(role == "remove")


def _as_list(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]


def _copy_with_id(message: Any) -> Any:
    message = copy(message)
    message.id = new_id()
    return message


def new_id() -> str:
    """Return a random UUID's text, in a third of the time that the `uuid` module takes."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
