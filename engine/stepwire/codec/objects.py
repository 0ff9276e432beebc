"""The tagged arrays of subclasses of built-in types, and of other objects that are only data.

Such a value is its *content*, which is what it holds as an instance of its base, and the
attributes that its class adds. Both are got and set through the base, so no method of the class
runs. `Tags(["a"])` with `owner = "b"` is stored as `["a"]` and `"b"`, and is read back by
`list.__new__(Tags)`, `list.__init__` and a write to its `__dict__`.
"""

from __future__ import annotations

import ipaddress
from collections import ChainMap, OrderedDict, UserDict, UserList, UserString, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import BuiltinFunctionType, SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from stepwire.codec.attributes import attributes_getter, set_attributes, slots_of
from stepwire.codec.known_libraries import is_library_data
from stepwire.codec.names import name_of
from stepwire.codec.shapes import (
    Shape,
    ValueReader,
    ValueWriter,
    attributes_writer,
    checked,
    misfit,
)

_CONTENT = "__content__"
_OWN_DICT = "__dict__"
"""Stored in place of the attributes of a dict that is its own `__dict__`."""
_DATA_METHODS = ("model_dump", "dict", "_asdict", "get_secret_value")
"""A class with one of these presents itself as data."""
_HEAP_TYPE = 1 << 9


class _Base(NamedTuple):
    cls: Any
    content: Callable[[Any], Any] | None
    """Returns a subclass's instance as one of exactly the base, unless the base holds nothing."""
    new: Callable[[type, Any], Any]
    """Makes an instance of a subclass from that content."""


def _immutable(
    base: Any, content: Callable[[Any], Any], parts: Callable[[Any], Any] = lambda whole: (whole,)
) -> _Base:
    return _Base(base, content, lambda cls, whole: base.__new__(cls, *parts(whole)))


def _mutable(
    base: Any, content: Callable[[Any], Any], parts: Callable[[Any], Any] = lambda whole: (whole,)
) -> _Base:
    def new(cls: type, whole: Any) -> Any:
        value = base.__new__(cls)
        base.__init__(value, *parts(whole))
        return value

    return _Base(base, content, new)


def _attributes_only(base: Any) -> _Base:
    return _Base(base, None, lambda cls, _: base.__new__(cls))


def _new_ordered(cls: Any, items: OrderedDict[Any, Any]) -> Any:
    value = OrderedDict.__new__(cls)
    for key, item in items.items():  # `OrderedDict.__init__` would call the class's `__setitem__`.
        OrderedDict.__setitem__(value, key, item)
    return value


def _clock(base: Any, *names: str) -> _Base:
    def new(cls: type, moment: Any) -> Any:
        fold = {"fold": moment.fold} if "tzinfo" in names else {}
        return base.__new__(cls, *(getattr(base, name).__get__(moment) for name in names), **fold)

    return _Base(base, lambda moment: new(base, moment), new)


def _address(base: Any) -> _Base:
    return _mutable(base, lambda address: base(base.__str__(address)))


def _path(base: Any) -> _Base:
    def new(cls: type, path: Any) -> Any:
        value = base.__new__(cls, path)
        if base.__init__ is not object.__init__:  # It takes the parts since Python 3.12.
            base.__init__(value, path)
        return value

    return _Base(base, lambda path: base(*path.parts), new)


_DATE = ("year", "month", "day")
_TIME = ("hour", "minute", "second", "microsecond", "tzinfo")
_OBJECT = _attributes_only(object)

_BASES = {
    base.cls: base
    for base in (
        _immutable(str, str.__str__),
        _immutable(bytes, lambda data: bytes(memoryview(data))),
        _immutable(int, int.__int__),
        _immutable(float, float.__float__),
        _immutable(complex, complex.__complex__),
        _immutable(Decimal, Decimal),
        _immutable(Fraction, Fraction),
        _immutable(tuple, lambda items: tuple(tuple.__iter__(items))),
        _immutable(frozenset, frozenset),
        _immutable(ZoneInfo, lambda zone: ZoneInfo(zone.key), lambda zone: (zone.key,)),
        _mutable(bytearray, bytearray),
        _mutable(list, list.copy),
        _mutable(set, set),
        _mutable(dict, lambda items: dict(dict.items(items))),
        _mutable(
            defaultdict,
            lambda items: defaultdict(items.default_factory, dict.items(items)),
            lambda items: (items.default_factory, items),
        ),
        _mutable(
            deque,
            lambda items: deque(deque.__iter__(items), items.maxlen),
            lambda items: (items, items.maxlen),
        ),
        _mutable(UUID, lambda id: UUID(int=id.int), lambda id: (id.hex,)),
        _Base(OrderedDict, lambda items: OrderedDict(OrderedDict.items(items)), _new_ordered),
        _attributes_only(SimpleNamespace),
        _attributes_only(tzinfo),
        _clock(datetime, *_DATE, *_TIME),
        _clock(date, *_DATE),
        _clock(time, *_TIME),
        _clock(timedelta, "days", "seconds", "microseconds"),
        *map(_address, (ipaddress.IPv4Address, ipaddress.IPv4Network, ipaddress.IPv4Interface)),
        *map(_address, (ipaddress.IPv6Address, ipaddress.IPv6Network, ipaddress.IPv6Interface)),
        *map(_path, (type(Path()), PurePosixPath, PureWindowsPath)),
    )
}


def _base_of(cls: type) -> _Base | None:
    """Return the base through which all that an instance holds can be got and set, if any."""
    base = next((_BASES[parent] for parent in cls.__mro__ if parent in _BASES), None)
    if base is None and _is_data(cls):
        base = _OBJECT
    if base is None or base.cls is cls:
        return None
    added = set(cls.__mro__).difference(base.cls.__mro__)
    return base if all(map(_is_written_in_python, added)) else None


def _is_data(cls: type) -> bool:
    return (
        issubclass(cls, ChainMap | UserDict | UserList | UserString)
        or any(callable(getattr(cls, method, None)) for method in _DATA_METHODS)
        or any(map(is_library_data, cls.__mro__))
    )


def _is_written_in_python(cls: type) -> bool:
    """A native class may hold what no attribute shows."""
    has_native_new = isinstance(vars(cls).get("__new__"), BuiltinFunctionType)
    return bool(cls.__flags__ & _HEAP_TYPE) and not has_native_new


def object_writer(cls: type) -> ValueWriter | None:
    """Return the writer for a class, unless its instances hold more than can be seen."""
    if (base := _base_of(cls)) is None:
        return None
    get_attributes = attributes_getter(cls, slots_of(cls, beyond=base.cls))

    def split(value: Any) -> dict[str, Any]:
        attributes = get_attributes(value)
        if attributes is value:
            attributes = {_OWN_DICT: None}
        return {_CONTENT: base.content(value), **attributes} if base.content else attributes

    return attributes_writer(Shape("object", name_of(cls), (base.cls.__name__,)), split)


def object_reader(cls: type, shape: Shape) -> ValueReader:
    base = _base_of(cls)
    if base is None or (base.cls.__name__,) != shape.fields:
        raise misfit(shape, f"it is no longer a kind of {shape.fields[0]}", "Restore the class")
    slots = slots_of(cls, beyond=base.cls)

    def read(items: list[Any]) -> Any:
        attributes = dict(zip(shape.stored, items, strict=True))
        value = base.new(cls, base.content and checked(attributes.pop(_CONTENT), base.cls))
        if _OWN_DICT in attributes:
            object.__setattr__(value, _OWN_DICT, value)
        else:
            set_attributes(value, slots, attributes)
        return value

    return read


def base_value_reader(shape: Shape) -> ValueReader | None:
    """Return a reader of the content alone, if that is the whole value, as of a `str` subclass."""
    return (lambda items: items[0]) if shape.stored == (_CONTENT,) else None
