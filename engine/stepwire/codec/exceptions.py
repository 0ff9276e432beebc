"""The tagged arrays of exceptions: the text, the arguments, then the attributes.

A node that keeps an error must not fail for what the error happens to hold, such as a response
with its connection. So an attribute that can't be stored is left out, and such an argument becomes
its `repr`. An exception that would then read differently is stored as a `RecordedError`, and one
whose class is gone is read as one. Tracebacks and causes are not stored.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stepwire.codec.attributes import attributes_getter, set_attributes, slots_of
from stepwire.codec.names import name_of
from stepwire.codec.shapes import (
    IsStorable,
    Shape,
    Shapes,
    TaggedArray,
    ValueReader,
    ValueWriter,
    attributes_writer,
    checked,
)
from stepwire.errors import RecordedError

_TEXT = "__text__"


def exception_writer(cls: type[BaseException], is_storable: IsStorable) -> ValueWriter:
    get_attributes, build = attributes_getter(cls, _slots(cls)), _builder(cls)
    native_slots = slots_of(_native_base(cls))
    write_parts = attributes_writer(Shape("exception", name_of(cls)), dict)
    write_recorded = attributes_writer(Shape("exception", name_of(RecordedError)), dict)

    def storable_parts(error: BaseException) -> dict[str, Any]:
        attributes = {
            name: item
            for name, item in get_attributes(error).items()
            # An empty native slot reads as None, but setting it to None changes the error's text.
            if not (item is None and name in native_slots) and is_storable(item)
        }
        return attributes | {"args": [arg if is_storable(arg) else repr(arg) for arg in error.args]}

    def write(error: BaseException, shapes: Shapes) -> TaggedArray:
        parts = storable_parts(error)
        text = cls.__name__
        with suppress(Exception):
            text = f"{cls.__name__}: {error}"
            if str(build(parts.copy())) == str(error):
                return write_parts({_TEXT: text, **parts}, shapes)
        return write_recorded({_TEXT: text, "args": [text]}, shapes)

    return write


def exception_reader(cls: type[BaseException], shape: Shape) -> ValueReader:
    build = _builder(cls)
    return lambda items: build(dict(zip(shape.stored[1:], items[1:], strict=True)))


def read_as_recorded(items: list[Any]) -> RecordedError:
    return RecordedError(items[0])


def _builder(cls: type[BaseException]) -> Callable[[dict[str, Any]], BaseException]:
    native, slots = _native_base(cls), _slots(cls)

    def build(parts: dict[str, Any]) -> BaseException:
        args = checked(parts.pop("args"), list)
        if issubclass(cls, BaseExceptionGroup):
            error: BaseException = native.__new__(cls, args[0], checked(args[1], list, tuple))
        else:
            error = native.__new__(cls)
        object.__setattr__(error, "args", tuple(args))
        set_attributes(error, slots, parts)
        return error

    return build


def _native_base(cls: Any) -> Any:
    """The built-in class whose `__new__` makes an instance with no code of the class's own."""
    while cls.__module__ != "builtins":
        cls = cls.__base__
    return cls


def _slots(cls: type) -> dict[str, Any]:
    """A group's own slots are read-only, and its arguments fill them."""
    is_group = issubclass(cls, BaseExceptionGroup)
    return slots_of(cls, beyond=BaseExceptionGroup if is_group else BaseException)
