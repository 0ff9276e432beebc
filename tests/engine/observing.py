"""Turns what an engine returns into plain data that another engine's can be compared with."""

import dataclasses
import json
import re
from collections.abc import Mapping
from datetime import datetime
from enum import Enum

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ID = re.compile(rf"lc_run--{_UUID}(-\d+)?|(lc_)?{_UUID}|\b[0-9a-f]{{32}}\b")
_TOOL_CALL = re.compile(r"\b(\w+t(?::<id>)?)\|\1(?=\||$)")
"""A random graph's `ToolNode` and its call, which in LangGraph has no part of a namespace."""
_ADVICE = re.compile(r"(?<=^GraphRecursionError).*|(?<=^InvalidUpdateError).*")
_TIMES = ("created_at", "updated_at", "timestamp")
_RECORDS = {
    "Command": ("graph", "update", "goto"),
    "Interrupt": ("value", "id", "response_schema"),
    "Overwrite": ("value",),
    "Send": ("node", "arg"),
}


def plain(value):
    """The value without its ids and times, and with classes named instead of compared."""
    kind = type(value).__name__
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return _TOOL_CALL.sub(r"\1", _ID.sub("<id>", _ADVICE.sub("", value)))
    if isinstance(value, BaseException):
        return {"raised": error_kind(value)}
    if isinstance(value, Mapping):
        value = _task_metadata(value) if "langgraph_node" in value else value
        return {
            plain(key): bool(item) if key in _TIMES else plain(item)
            for key, item in value.items()
            if not str(key).startswith("__pregel_")
        }
    if isinstance(value, datetime):
        return {"class": kind, "time": value.isoformat()}
    if kind == "DataFrame":
        return {"class": kind, "columns": {name: plain(value[name]) for name in value}}
    if hasattr(value, "dtype"):
        return {"class": kind, "dtype": str(value.dtype), "items": plain(value.tolist())}
    if names := _field_names(value):
        return {"class": kind} | plain({name: getattr(value, name) for name in names})
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value


def error_kind(error):
    """The error's class. Stepwire's subclasses of a built-in stand for the built-in."""
    aliases = {"InvalidGraphError": "ValueError", "_UnmappedRouteError": "KeyError"}
    return aliases.get(type(error).__name__, type(error).__name__)


def without(value, key):
    """The value with one key dropped from every dict in it."""
    if type(value) is dict:
        return {name: without(item, key) for name, item in value.items() if name != key}
    return (
        type(value)(without(item, key) for item in value) if type(value) in (list, tuple) else value
    )


def unordered(value, keys):
    """The plain value, with whatever it holds under these keys sorted."""
    if type(value) is dict:
        items = {name: unordered(item, keys) for name, item in value.items()}
        return items | {name: in_any_order(items[name]) for name in items.keys() & keys}
    if type(value) in (list, tuple):
        return type(value)(unordered(item, keys) for item in value)
    return value


def in_any_order(items):
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True, default=repr))


def first_difference(ours, theirs, path=""):
    """Where two plain values first differ, and how. None if they don't."""
    if ours == theirs:
        return None
    if type(ours) is type(theirs) is dict and ours.keys() == theirs.keys():
        pairs = [(key, ours[key], theirs[key]) for key in ours]
    elif type(ours) is type(theirs) and isinstance(ours, list | tuple):
        pairs = list(zip(range(len(ours)), [*ours], [*theirs], strict=False))
        shared = len(pairs)
        ours, theirs = ("goes on with", ours[shared:]), ("goes on with", theirs[shared:])
    else:
        pairs = []
    for key, left, right in pairs:
        if found := first_difference(left, right, f"{path}/{key}"):
            return found
    return f"at {path}\n  stepwire:  {ours!r:.700}\n  langgraph: {theirs!r:.700}"


def _task_metadata(metadata):
    """LangGraph adds its name and a replay's checkpoint, and keeps the outermost namespace."""
    kept = {key: metadata[key] for key in metadata.keys() - {"ls_integration", "checkpoint_id"}}
    if "checkpoint_ns" in kept:
        kept["checkpoint_ns"] = re.split("[|:]", kept["checkpoint_ns"])[0]
    return dict(sorted(kept.items()))


def _field_names(value):
    if isinstance(value, type):
        return ()
    if type(value).__name__ in _RECORDS:
        return _RECORDS[type(value).__name__]
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    return getattr(value, "_fields", None) or getattr(type(value), "model_fields", ())
