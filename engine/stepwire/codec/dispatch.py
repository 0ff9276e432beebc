"""Which writer a class gets, and which class and reader a stored shape gets."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from msgpack import Packer

from stepwire.codec.declared import successors_of
from stepwire.codec.exceptions import exception_reader, exception_writer, read_as_recorded
from stepwire.codec.names import classes_named, kind_of
from stepwire.codec.records import dropped_fields, lost_fields, record_reader, record_writer
from stepwire.codec.registry import AFTER_REGISTERING, registered_reader, registration_of
from stepwire.codec.shapes import (
    CACHED,
    Shape,
    TaggedArray,
    ValueReader,
    ValueWriter,
    misfit,
    parse,
)
from stepwire.errors import CodecError

_being_tried: ContextVar[tuple[int, ...]] = ContextVar("being_tried", default=())


class _Cycle(Exception):
    """Ends the trial of the part with this id, and those within it."""


@lru_cache(CACHED)
def writer_for(cls: type) -> ValueWriter:
    """Return the function that makes a tagged array of an instance of exactly `cls`."""
    # The standard library's types, which these two modules list, take long to import.
    from stepwire.codec.standard import SPLITS

    if cls in SPLITS:
        marker, split = SPLITS[cls]
        return lambda value, _: [marker, *split(value)]
    if registration := registration_of(cls):
        return registration.write
    if kind := kind_of(cls):
        return record_writer(cls, kind, _is_storable)
    if issubclass(cls, BaseException):
        return exception_writer(cls, _is_storable)
    from stepwire.codec.objects import object_writer

    if write := object_writer(cls):
        return write
    raise CodecError(
        f"A value of type {cls.__module__}.{cls.__qualname__} can't be stored. Convert it to "
        "built-in types, a dataclass or a pydantic model, or call register_type for its class. Or "
        "keep it out of the stored state: pass it in the run's context, or mark its key with "
        "UntrackedValue."
    )


AFTER_REGISTERING.append(writer_for.cache_clear)


def tagged_array(value: Any) -> TaggedArray:
    """Return the tagged array of a value that msgpack has no type for, without its shape."""
    cls: type = type(value)
    return writer_for(cls)(value, {})


def is_storable_class(cls: type) -> bool:
    """Tell whether `cls` has a writer."""
    try:
        writer_for(cls)
    except CodecError:
        return False
    return True


def _is_storable(part: Any) -> bool:
    """Try a part that its holder can do without. One that leads back to itself is not storable."""
    if part is None or type(part) in (str, int, float, bool):
        return True
    if id(part) in (outer := _being_tried.get()):
        raise _Cycle(id(part))
    packer = Packer(default=tagged_array, strict_types=True, unicode_errors="surrogatepass")
    token = _being_tried.set((*outer, id(part)))
    try:
        packer.pack(part)
    except Exception as error:
        if isinstance(error, _Cycle) and error.args != (id(part),):
            raise
        return False
    finally:
        _being_tried.reset(token)
    return True


def reader_for(line: bytes) -> tuple[bytes, ValueReader]:
    """Return the marker that a line of the table defines, and the reader of its tagged arrays."""
    marker, shape = parse(line)
    if shape.kind == "registered":
        return marker, registered_reader(shape.name.qualname)
    try:
        # Looked up on every read, because a module may have been reloaded since the last one.
        return marker, _find(shape, line)[1]
    except CodecError:
        if read := _classless_reader(shape):
            return marker, read
        raise


def dropped_items(line: bytes) -> set[int]:
    """Return the places of the items that the reader of a line's tagged arrays leaves out."""
    _, shape = parse(line)
    with suppress(CodecError):
        dropped = dropped_fields(_find(shape, line)[0], shape)
        return {place for place, name in enumerate(shape.stored) if name in dropped}
    return set()


def _find(shape: Shape, line: bytes) -> tuple[type, ValueReader]:
    first_misfit = None
    for cls in classes_named(shape.name):
        try:
            return cls, _reader(cls, line)
        except CodecError as error:
            first_misfit = first_misfit or error
    if first_misfit:
        raise first_misfit
    moved = list(_fitting(successors_of(shape.name), shape, line))
    if len(moved) == 1:
        return moved[0]
    raise CodecError(
        f"The stored {shape.kind} {shape.name} can't be found. Import its module before reading, "
        "or restore the class under that name. A class defined in a function must appear in "
        "the graph's schemas."
    )


def _fitting(
    classes: Iterable[type], shape: Shape, line: bytes
) -> Iterable[tuple[type, ValueReader]]:
    """Yield the classes that have every stored field. Less would be too weak a likeness."""
    for cls in classes:
        with suppress(CodecError):
            read = _reader(cls, line)
            if not lost_fields(cls, shape):
                yield cls, read


@lru_cache(CACHED)
def _reader(cls: type, line: bytes) -> ValueReader:
    _, shape = parse(line)
    if shape.kind == "object":
        from stepwire.codec.objects import object_reader

        return object_reader(cls, shape)
    if shape.kind == "exception" and issubclass(cls, BaseException):
        return exception_reader(cls, shape)
    if shape.kind == kind_of(cls):
        return record_reader(cls, shape)
    raise misfit(shape, f"it is no longer a {shape.kind}", "Restore the class")


def _classless_reader(shape: Shape) -> ValueReader | None:
    """Return a reader that does without the class, if the value means the same without it."""
    if shape.kind == "object":
        from stepwire.codec.objects import base_value_reader

        return base_value_reader(shape)
    return read_as_recorded if shape.kind == "exception" else None
