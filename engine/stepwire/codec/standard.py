"""The tagged arrays of the standard library's types: a closed table, matched by exact type."""

from __future__ import annotations

import ipaddress
import re
from collections import (
    ChainMap,
    Counter,
    OrderedDict,
    UserDict,
    UserList,
    UserString,
    defaultdict,
    deque,
)
from collections.abc import Callable, Iterable, Mapping, Set
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from pathlib import Path, PurePosixPath, PureWindowsPath
from time import struct_time
from types import MappingProxyType, SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from msgpack import ExtType

from stepwire.codec.shapes import MARKER_CODE, ValueReader, checked
from stepwire.errors import CodecError
from stepwire.plain_message import PlainMessage

Split = Callable[[Any], Iterable[Any]]

_FACTORIES: dict[str | None, Any] = {None: None} | {
    factory.__name__: factory
    for factory in (
        *(bool, int, float, str, bytes, Decimal),
        *(list, tuple, dict, set, frozenset, deque, Counter, OrderedDict),
    )
}


def _split_set(items: Set[Any]) -> list[Any]:
    """Sort the items, since a set's own order changes with its history and with the process."""
    if set(map(type, items)) in ({str}, {int}):
        return sorted(items)
    return sorted(items, key=_sort_key)


def _sort_key(item: Any) -> str:
    if type(item) is frozenset:
        return f"{{{','.join(sorted(map(_sort_key, item)))}}}"
    if type(item) is tuple:
        return f"({','.join(map(_sort_key, item))})"
    return repr(item)


def _split_defaultdict(value: defaultdict[Any, Any]) -> tuple[Any, ...]:
    name = getattr(value.default_factory, "__name__", None)
    # Any other factory is code, which is never stored.
    return name if _FACTORIES.get(name) is value.default_factory else None, dict(value)


def _read_memoryview(items: list[Any]) -> memoryview:
    data, item_format, shape = items
    return memoryview(data).cast(item_format, shape) if data else memoryview(b"")


def _split_timezone(zone: timezone) -> tuple[Any, ...]:
    offset, name = zone.utcoffset(None), zone.tzname(None)
    return (offset,) if name == timezone(offset).tzname(None) else (offset, name)


def _split_zoneinfo(zone: ZoneInfo) -> tuple[str]:
    if zone.key is None:
        raise CodecError("A ZoneInfo read from a file can't be stored. Use ZoneInfo(key).")
    return (zone.key,)


def _text(value: Any) -> tuple[str]:
    return (str(value),)


def _as_dict(value: Any) -> tuple[dict[Any, Any]]:
    return (dict(value.items()),)


def _call(build: Callable[..., Any]) -> ValueReader:
    return lambda items: build(*items)


def _call_with(build: Callable[..., Any], *classes: type) -> ValueReader:
    return lambda items: build(*(checked(item, *classes) for item in items))


def _collect(build: Callable[[list[Any]], Any]) -> ValueReader:
    return lambda items: build(items)  # noqa: PLW0108 (a reader must be a function, not a class)


def _with_fold(build: Callable[..., Any]) -> ValueReader:
    return lambda items: build(*items[1:], fold=items[0])


_DATE = ("year", "month", "day")
_TIME = ("hour", "minute", "second", "microsecond", "tzinfo")

# The numbers are stored: never change or reuse one.
_TABLE: dict[int, tuple[type, Split, ValueReader]] = {
    0: (tuple, iter, _collect(tuple)),
    1: (set, _split_set, _collect(set)),
    2: (frozenset, _split_set, _collect(frozenset)),
    3: (int, lambda number: (hex(number),), lambda items: int(items[0], 16)),
    4: (bytearray, lambda data: (bytes(data),), lambda items: bytearray(memoryview(items[0]))),
    5: (complex, attrgetter("real", "imag"), _call(complex)),
    6: (range, attrgetter("start", "stop", "step"), _call(range)),
    7: (Decimal, _text, _call_with(Decimal, str)),
    8: (Fraction, attrgetter("numerator", "denominator"), _call_with(Fraction, int)),
    9: (UUID, _text, _call(UUID)),
    10: (datetime, attrgetter("fold", *_DATE, *_TIME), _with_fold(datetime)),
    11: (date, attrgetter(*_DATE), _call(date)),
    12: (time, attrgetter("fold", *_TIME), _with_fold(time)),
    13: (timedelta, attrgetter("days", "seconds", "microseconds"), _call(timedelta)),
    14: (timezone, _split_timezone, _call(timezone)),
    15: (ZoneInfo, _split_zoneinfo, _call(ZoneInfo)),
    16: (
        deque,
        lambda queue: (list(queue), queue.maxlen),
        lambda items: deque(checked(items[0], list), items[1]),
    ),
    17: (OrderedDict, _as_dict, _call_with(OrderedDict, dict)),
    18: (Counter, _as_dict, _call_with(Counter, dict)),
    19: (
        defaultdict,
        _split_defaultdict,
        lambda items: defaultdict(_FACTORIES[items[0]], checked(items[1], dict)),
    ),
    20: (ChainMap, attrgetter("maps"), _call_with(ChainMap, Mapping)),
    21: (UserDict, _as_dict, _call_with(UserDict, dict)),
    22: (UserList, iter, _collect(UserList)),
    23: (UserString, _text, _call_with(UserString, str)),
    24: (MappingProxyType, _as_dict, _call_with(MappingProxyType, dict)),
    25: (
        SimpleNamespace,
        lambda space: (vars(space),),
        lambda items: SimpleNamespace(**checked(items[0], dict)),
    ),
    26: (
        re.Pattern,
        attrgetter("pattern", "flags"),
        lambda items: re.compile(items[0], items[1] & ~re.DEBUG),
    ),
    27: (type(Path()), _text, _call(Path)),
    28: (PurePosixPath, _text, _call(PurePosixPath)),
    29: (PureWindowsPath, _text, _call(PureWindowsPath)),
    30: (ipaddress.IPv4Address, _text, _call_with(ipaddress.IPv4Address, str)),
    31: (ipaddress.IPv6Address, _text, _call_with(ipaddress.IPv6Address, str)),
    32: (ipaddress.IPv4Network, _text, _call_with(ipaddress.IPv4Network, str)),
    33: (ipaddress.IPv6Network, _text, _call_with(ipaddress.IPv6Network, str)),
    34: (ipaddress.IPv4Interface, _text, _call_with(ipaddress.IPv4Interface, str)),
    35: (ipaddress.IPv6Interface, _text, _call_with(ipaddress.IPv6Interface, str)),
    36: (
        PlainMessage,
        lambda message: (message.copy(),),
        lambda items: PlainMessage(checked(items[0], dict)),
    ),
    37: (memoryview, lambda view: (view.tobytes(), view.format, view.shape), _read_memoryview),
    38: (struct_time, lambda time: (*time, time.tm_zone, time.tm_gmtoff), _collect(struct_time)),
    39: (slice, attrgetter("start", "stop", "step"), _call(slice)),
}

SPLITS: dict[type, tuple[ExtType, Split]] = {
    cls: (ExtType(MARKER_CODE, bytes([number])), split)
    for number, (cls, split, _) in _TABLE.items()
}
READERS: dict[bytes, ValueReader] = {
    bytes([number]): read for number, (_, _, read) in _TABLE.items()
}
