"""A chat history as a key of the state. Its messages have the form of the graph that holds it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from typing import Annotated, Any, Literal, TypedDict, overload

from stepwire.messages.broken_calls import with_broken_calls_answered
from stepwire.messages.forms import (
    CURRENT_FORM,
    MessageForm,
    PlainForm,
    callers_form,
    form_named,
    form_of,
    is_removal,
    langchain_form,
)
from stepwire.messages.recognition import as_dict, is_langchain_message, is_message
from stepwire.plain_message import PlainMessage

REMOVE_ALL_MESSAGES = "__remove_all__"
"""As the id of a removal, it drops every message before that removal."""

Format = Literal["langchain-openai"]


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
    left, right = _as_list(left), _as_list(right)
    form = form_named("langchain" if format else CURRENT_FORM.get() or _outside_form(left + right))
    updates = [form.convert(message) for message in right]
    start = 0
    for position, message in enumerate(updates):
        if message.id is None:
            message.id = new_id()
        elif message.id == REMOVE_ALL_MESSAGES and is_removal(message):
            start = position + 1
    merged = _merge([] if start else left, updates[start:], form)
    merged = with_broken_calls_answered(merged, len(updates), form)
    if format:
        return [part for message in merged for part in langchain_form().to_openai(message)]
    return merged


def _outside_form(messages: Iterable[Any]) -> MessageForm:
    """Outside a graph, LangChain's objects stay what they are, and otherwise the caller decides."""
    return "langchain" if any(map(is_langchain_message, messages)) else callers_form()


def _merge(left: list[Any], updates: list[Any], form: PlainForm) -> list[Any]:
    # A long history is checked and indexed with no Python code run per message.
    merged = left.copy() if form.holds(left) else list(map(form.convert, left))
    clashing = {None, *form.ids_of(updates)}
    if (
        len(clashing) > len(updates)
        and not any(map(is_removal, updates))
        and clashing.isdisjoint(form.ids_of(merged))
    ):
        merged += updates
        return merged
    return _edit(merged, updates, form)


def _edit(merged: list[Any], updates: list[Any], form: PlainForm) -> list[Any]:
    positions = dict(zip(form.ids_of(merged), range(len(merged)), strict=True))
    if None in positions:
        identified = [_copy_with_id(old) if old.id is None else old for old in merged]
        return _edit(identified, updates, form)
    removed = set()
    for message in updates:
        if is_removal(message):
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
    if items and (form := form_named(form_of(items[0]))).holds(items):
        return form.ids_of(items)  # A history, read with no Python code.
    messages = filter(is_message, items)
    return (item.get("id") if isinstance(item, dict) else item.id for item in messages)


def as_message(message: Any, form: MessageForm | None = None) -> Any:
    """Return a message as a history would hold it, with an id: by default, the current graph's."""
    form = form or CURRENT_FORM.get() or _outside_form([message])
    return _with_id(form_named(form).convert(message), form)


def in_form(history: Any, form: PlainForm) -> Any:
    """Return a history with those messages converted that have the other form."""
    if type(history) is not list or form.holds(history):
        return history
    return [
        form.convert(item) if type(item) is PlainMessage or is_langchain_message(item) else item
        for item in history
    ]


def with_ids(update: Any, form: MessageForm = "plain") -> Any:
    """Return a write to a history with an id on each message, so that a replay gives the same.

    A LangChain message gets its id in place, a dict is replaced by a new one, and a string or a
    pair becomes a message of `form`. What is none of these is left for the reducer to refuse.
    """
    if isinstance(update, list):
        return [_with_id(message, form) for message in update]
    return _with_id(update, form)


def _with_id(message: Any, form: MessageForm) -> Any:
    if isinstance(message, (str, tuple)):
        message = form_named(form).convert(message)
    if type(message) is not dict and is_langchain_message(message):
        if message.id is None:
            message.id = new_id()
        return message
    fields = as_dict(message)
    if fields is None or fields.get("id") is not None or not is_message(fields):
        return message
    identified = {**fields, "id": new_id()}
    return PlainMessage(identified) if type(message) is PlainMessage else identified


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
