"""JSON in and out: strict about what it reads, and never failing on what it writes."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from base64 import b64encode
from collections import UserList, UserString, deque
from collections.abc import Callable, Mapping, Set
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import orjson
from pydantic import AnyUrl, BaseModel

from stepwire import Interrupt
from stepwire.codec import registration_of
from stepwire_server.errors import Invalid, Malformed

Fragment = orjson.Fragment
"""JSON text, to be placed in a larger value as it is."""

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY
_DEEPEST_WRITTEN = 200
_MASK = "**********"
_TEXTUAL = (
    Decimal,
    *(IPv4Address, IPv4Network, IPv6Address, IPv6Network),
    Fraction,
    complex,
    PurePath,
    UUID,
    UserString,
    tzinfo,
    AnyUrl,
)
_TEXTUAL_MODULES = ("dateutil.", "pydantic.networks", "pydantic.color")
_FORMS: tuple[tuple[Any, Callable[[Any], Any]], ...] = (
    (Mapping, dict),
    (tuple | Set | deque | UserList, list),
    (bytes | bytearray | memoryview, lambda data: b64encode(bytes(data)).decode()),
    (BaseException, lambda error: {"type": type(error).__name__, "message": str(error)}),
    (date | time, lambda moment: moment.isoformat()),
    (timedelta, timedelta.total_seconds),
    (float, float),
    (_TEXTUAL, str),
    (SimpleNamespace, vars),
    (re.Pattern, lambda pattern: pattern.pattern),
    (range | slice, lambda span: {"start": span.start, "stop": span.stop, "step": span.step}),
)


def dumps(value: Any) -> bytes:
    """Any value as JSON. docs/values.md lists the form of each that JSON can't carry."""
    try:
        return orjson.dumps(value, _simpler, _OPTIONS)
    except orjson.JSONEncodeError:
        return _dump_piecemeal(value, ())


def error_json(kind: str, message: str, node: str | None = None) -> bytes:
    """A run's error, as it is stored and shown."""
    return dumps({"type": kind, "message": message, "node": node})


def loads(text: bytes) -> Any:
    """Read back what `dumps` wrote. Unlike orjson, the standard parser keeps big integers whole."""
    return json.loads(text)


def parse(text: bytes | str, max_depth: int, name: str = "body") -> Any:
    """Read JSON from outside, refusing what could not be given back as it came."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise _too_deep(name, max_depth) from None
    except ValueError as error:
        raise Malformed("invalid_json", f"The {name} is not valid JSON: {error}.") from None
    if problem := _problem(value, max_depth):
        complaint, *path = problem
        if complaint is None:
            raise _too_deep(name, max_depth)
        field = ".".join(ascii(part).strip("'") for part in reversed(path)) or name
        raise Invalid("invalid_request", f"{field}: {complaint}")
    return value


def _too_deep(name: str, max_depth: int) -> Invalid:
    return Invalid("too_deep", f"The {name} is nested more than {max_depth} levels deep.")


def _problem(value: Any, depth_left: int) -> list[Any] | None:
    """A complaint, or None for the depth, followed by the path to its cause, innermost first."""
    kind = type(value)
    if kind is str:
        return None if value.isascii() or _encodable(value) else ["The text has a lone surrogate."]
    if kind is float:
        return None if math.isfinite(value) else ["NaN and infinity are not JSON. Send null."]
    if kind is not dict and kind is not list:
        return None
    if depth_left == 0:
        return [None]
    for key, item in value.items() if kind is dict else enumerate(value):
        if problem := _problem(item, depth_left - 1) or (kind is dict and _problem(key, 0)):
            return [*problem, key]
    return None


def _encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _simpler(value: Any) -> Any:
    """One step toward JSON's own types."""
    cls = type(value)
    if registration := registration_of(cls):
        return registration.to_json(value)
    # A LangChain message's fields are already its wire form, and dumping them is slow.
    if cls.__module__.startswith("langchain_core.messages") and isinstance(value, BaseModel):
        return vars(value) | extra if (extra := value.model_extra) else vars(value)
    if hasattr(cls, "get_secret_value"):
        return _MASK
    if isinstance(value, BaseModel):
        return value.model_dump(warnings=False)
    if isinstance(value, Interrupt):
        schema = {} if value.response_schema is None else {"response_schema": value.response_schema}
        return {"id": value.id, "value": value.value, **schema}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _shown_fields(value)
    for classes, simplify in _FORMS:
        if isinstance(value, classes):
            return simplify(value)
    return _as_data(value)


def _shown_fields(value: Any) -> dict[str, Any]:
    """A dataclass's fields, less those that pydantic is told to exclude."""
    shown = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for name, field in getattr(type(value), "__pydantic_fields__", {}).items():
        if field.exclude:
            shown.pop(name, None)
    return shown


def _as_data(value: Any) -> Any:
    """The form of an object that is known only by its class's methods, or by its library."""
    cls = type(value)
    for method in ("model_dump", "dict", "_asdict"):
        if callable(getattr(cls, method, None)):
            return getattr(value, method)()
    if cls.__module__ == "langgraph.types" and cls.__name__ == "Send":
        return {"node": value.node, "arg": value.arg}
    return str(value) if cls.__module__.startswith(_TEXTUAL_MODULES) else _placeholder(value)


def _placeholder(value: Any) -> str:
    # Not its repr, which can hold a secret, such as a client's key.
    return f"<{type(value).__name__}>"


def _dump_piecemeal(value: Any, ancestors: tuple[int, ...]) -> bytes:
    """The slow way, around what orjson refuses: big integers, surrogates, odd keys and cycles."""
    if id(value) in ancestors or len(ancestors) > _DEEPEST_WRITTEN:
        return b'"<cycle>"'
    inside = (*ancestors, id(value))
    if isinstance(value, dict):
        pairs = (_key(key) + b":" + _dump_piecemeal(item, inside) for key, item in value.items())
        return b"{" + b",".join(pairs) + b"}"
    if isinstance(value, list | tuple):
        return b"[" + b",".join(_dump_piecemeal(item, inside) for item in value) + b"]"
    if isinstance(value, str):
        # Half of a surrogate pair becomes U+FFFD, since many parsers refuse even its escape.
        return orjson.dumps(value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    try:
        return json.dumps(value).encode() if isinstance(value, int) else _leaf(value, inside)
    except Exception:
        return orjson.dumps(_placeholder(value))


def _leaf(value: Any, ancestors: tuple[int, ...]) -> bytes:
    try:
        return orjson.dumps(value, None, _OPTIONS)
    except orjson.JSONEncodeError:
        return _dump_piecemeal(_simpler(value), ancestors)


def _key(key: Any) -> bytes:
    text = dumps(key)
    return text if text.startswith(b'"') else orjson.dumps(text.decode())
