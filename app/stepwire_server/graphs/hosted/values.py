"""The stand-ins for what LangGraph could store and the engine's codec couldn't.

They are stored under this module's name, so they stay here.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel

STRICT = JsonPlusSerializer(
    pickle_fallback=False, allowed_json_modules=None, allowed_msgpack_modules=None
)


@dataclass(frozen=True, slots=True)
class Mixed:
    """A value with stand-ins inside. Only such a value is searched when it is read."""

    value: Any


@dataclass(frozen=True, slots=True)
class Serialized:
    format: str
    data: bytes


@dataclass(frozen=True, slots=True)
class StoredSend:
    node: str
    arg: Any
    timeout: Any


def restored(value: Any) -> Any:
    return _raise(value.value) if type(value) is Mixed else value


def _raise(value: Any) -> Any:
    if type(value) is Serialized:
        return STRICT.loads_typed((value.format, value.data))
    if type(value) is StoredSend:
        return Send(value.node, _raise(value.arg), timeout=value.timeout)
    return _with_parts(value, _raise)


def _with_parts(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of a container, model or dataclass with its parts converted, or else the value."""
    if isinstance(value, dict):
        items = {convert(key): convert(item) for key, item in value.items()}
        return _refilled(value, items) if type(value).__module__ == "collections" else items
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(convert, value))
    for kind in (list, set, frozenset):
        if isinstance(value, kind):
            return kind(map(convert, value))
    if isinstance(value, BaseModel):
        names = list(vars(value))
    elif is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in fields(value)]
    else:
        return value
    twin = copy(value)
    for name in names:
        object.__setattr__(twin, name, convert(getattr(value, name)))
    return twin


def _refilled(mapping: dict[Any, Any], items: dict[Any, Any]) -> dict[Any, Any]:
    twin = mapping.copy()
    twin.clear()
    twin.update(items)
    return twin
