"""The types that are stored by functions given for them, under a name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from stepwire.codec.known_libraries import load_registrations, registered_class
from stepwire.codec.names import ClassName
from stepwire.codec.shapes import Shape, ValueReader, ValueWriter, fixed_writer
from stepwire.errors import CodecError

T = TypeVar("T")


class Registration(NamedTuple):
    cls: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    to_json: Callable[[Any], Any]
    copy: Callable[[Any], Any] | None
    write: ValueWriter


AFTER_REGISTERING: list[Callable[[], None]] = []
"""Clears the caches that a registration makes stale."""

_by_class: dict[type, Registration] = {}
_by_name: dict[str, Registration] = {}


def register_type(
    cls: type[T],
    *,
    encode: Callable[[T], Any],
    decode: Callable[[Any], T],
    name: str | None = None,
    to_json: Callable[[T], Any] | None = None,
    copy: Callable[[T], T] | None = None,
) -> None:
    """Make instances of exactly `cls` storable, in this process.

    `encode` turns an instance into any value that can be stored, and `decode` turns that back.
    `name` is stored with each value; by default it is the class's module and name. `to_json` gives
    the value that clients see, by default the encoded one. `copy` makes a copy that can be edited
    in place, by default through `encode` and `decode`.
    """
    _check(cls, encode=encode, decode=decode, to_json=to_json or encode, copy=copy or encode)
    name = _full_name(cls) if name is None else name
    if not isinstance(name, str) or not name:
        raise TypeError(
            f"The name of a registered type is a string that isn't empty, not {name!r}."
        )
    # A library's own registrations come first, so that they never replace this one.
    load_registrations(cls.__module__)
    # Classes are compared by name, since a reloaded module registers its class again.
    if (holder := _by_name.get(name)) and _full_name(holder.cls) != _full_name(cls):
        raise ValueError(
            f"The name {name!r} is taken by {_full_name(holder.cls)}. "
            f"Give {_full_name(cls)} another."
        )

    def split(value: T) -> tuple[Any]:
        if type(encoded := encode(value)) is cls:
            raise CodecError(f"The encode function of {name} must return another type.")
        return (encoded,)

    write = fixed_writer(Shape("registered", ClassName("", name, 0)), split)
    registration = Registration(cls, encode, decode, to_json or encode, copy, write)
    _by_name[name] = _by_class[cls] = registration
    for clear in AFTER_REGISTERING:
        clear()


def _check(cls: type, **functions: object) -> None:
    from stepwire.codec.standard import SPLITS  # Its types take long to import.

    if not isinstance(cls, type):
        raise TypeError(f"register_type takes a class, not {cls!r}.")
    if cls in SPLITS or cls in (type(None), bool, float, str, bytes, list, dict):
        raise ValueError(f"{cls.__qualname__} has a fixed stored form. Register a subclass of it.")
    for role, function in functions.items():
        if not callable(function):
            raise TypeError(f"register_type's {role} is a function, not {function!r}.")


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def registration_of(cls: type) -> Registration | None:
    """Return how `cls` is registered, by a user or as one of a known library's types."""
    if cls not in _by_class:
        load_registrations(cls.__module__)
    return _by_class.get(cls) or _by_class.get(registered_class(cls))


def registered_reader(name: str) -> ValueReader:
    """Return the reader of the values that were stored under a registered name."""
    if name not in _by_name:
        try:
            load_registrations(name)
        except ImportError as error:
            raise CodecError(f"A stored {name} needs its library: {error}. Install it.") from error
    if name not in _by_name:
        raise CodecError(
            f"No type is registered as {name!r}, which a stored value is. "
            "Call register_type with that name before reading."
        )
    decode = _by_name[name].decode

    def read(items: list[Any]) -> Any:
        try:
            return decode(items[0])
        except Exception as error:
            raise CodecError(f"A stored {name} can't be decoded: {error!r}.") from error

    return read
