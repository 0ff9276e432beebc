"""The two forms that a graph's messages can have, and how any message is given either.

A message that goes to the other form and back keeps its fields, so a subgraph may have another
form than its parent, and a thread another than it was stored with.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from itertools import repeat
from operator import attrgetter
from typing import Any, Literal, TypeAlias

from stepwire.errors import InvalidGraphError
from stepwire.messages.detection import called_with_langchain
from stepwire.messages.recognition import ROLES, as_dict, is_langchain_message
from stepwire.messages.wire import message_to_wire, tool_calls_of, wire_to_plain
from stepwire.plain_message import PlainMessage

MessageForm: TypeAlias = Literal["plain", "langchain"]

CURRENT_FORM: ContextVar[MessageForm | None] = ContextVar("stepwire_message_form", default=None)
"""That of the graph whose task or reducer is running."""

_BASIC_KEYS = frozenset({"role", "content", "id"})
_REPLY_FIELDS = ("usage_metadata", "invalid_tool_calls")
"""Fields of a reply that LangChain's conversion of a dict may take for unknown keys."""
_id_attribute = attrgetter("id")


class PlainForm:
    """Messages are dicts whose keys can also be read as attributes."""

    def ids_of(self, messages: Iterable[Any]) -> Iterator[Any]:
        return map(dict.get, messages, repeat("id"))

    def values_of(self, messages: Iterable[Any], field: str) -> Iterator[Any]:
        """A field of each message, or None where it has none."""
        return map(dict.get, messages, repeat(field))

    def is_final(self, cls: type) -> bool:
        """Tell whether a history can hold instances of `cls` as they are."""
        return cls is PlainMessage

    def holds(self, messages: Iterable[Any]) -> bool:
        """Tell whether all have this form, with no Python code run per message."""
        return all(map(self.is_final, set(map(type, messages))))

    def convert(self, message: Any) -> Any:
        fields = as_dict(message)
        if fields is None and is_langchain_message(message):
            return wire_to_plain(message_to_wire(message))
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
        if role not in ROLES and fields.get("type") != "chat":
            raise ValueError(f"Unexpected message type: {role!r}. Use one of {ROLES}.")
        return PlainMessage(fields)


class LangChainForm(PlainForm):
    """Messages are LangChain's objects."""

    def __init__(self) -> None:
        self.library = import_module("langchain_core.messages")
        self._whole, self._chunk = self.library.BaseMessage, self.library.BaseMessageChunk
        human, ai = self.library.HumanMessage, self.library.AIMessage
        self._classes = {"user": human, "human": human, "assistant": ai, "ai": ai}

    def ids_of(self, messages: Iterable[Any]) -> Iterator[Any]:
        return map(_id_attribute, messages)

    def values_of(self, messages: Iterable[Any], field: str) -> Iterator[Any]:
        return super().values_of(map(vars, messages), field)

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
        if isinstance(message, dict):
            return self._from_dict(message)
        [message] = self.library.convert_to_messages([message])
        return self.library.message_chunk_to_message(message)

    def to_openai(self, message: Any) -> list[Any]:
        """The message with its content as OpenAI takes it. Tool results in it become messages."""
        items = self.library.convert_to_openai_messages([message])
        parts = list(self.library.convert_to_messages(items))
        for position, part in enumerate(parts):
            part.id = f"{message.id}-{position}" if position else message.id
        if parts and parts[0].type == message.type:
            changed = vars(parts[0]).keys() & {"content", "tool_calls"}
            parts[0] = message.model_copy(update={key: getattr(parts[0], key) for key in changed})
        return parts

    def _from_dict(self, given: Mapping[str, Any]) -> Any:
        fields = {"content": "", **given} if is_removal(given) else dict(given)
        if fields.get("type") == "chat":
            return self.library.ChatMessage(**fields)
        if fields.get("tool_calls"):
            fields |= tool_calls_of(fields)  # LangChain raises on broken JSON.
        is_reply = fields.get("role", fields.get("type")) in ("assistant", "ai")
        kept = {key: fields.pop(key) for key in _REPLY_FIELDS if is_reply and key in fields}
        [message] = self.library.convert_to_messages([fields])
        for key, value in kept.items():
            if value:
                setattr(message, key, value)
        return self.library.message_chunk_to_message(message)


@cache
def form_named(name: MessageForm) -> PlainForm:
    if name not in ("plain", "langchain"):
        raise InvalidGraphError(f"message_form is 'plain' or 'langchain', not {name!r}.")
    return PlainForm() if name == "plain" else langchain_form()


@cache
def langchain_form() -> LangChainForm:
    return LangChainForm()


def callers_form() -> MessageForm:
    """The form that the code which is calling the engine expects."""
    return "langchain" if called_with_langchain() else "plain"


def form_of(message: Any) -> MessageForm:
    return "langchain" if is_langchain_message(message) else "plain"


def is_removal(message: Any) -> bool:
    role = message.get("role", message.get("type")) if isinstance(message, dict) else message.type
    return bool(role == "remove")
