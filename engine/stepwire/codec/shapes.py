"""Shapes: what the table says of a class, so that its tagged arrays hold only values."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from msgpack import ExtType

from stepwire.codec.names import ClassName, Kind
from stepwire.errors import CodecError

TaggedArray = list[Any]
ValueReader = Callable[[list[Any]], Any]
"""Builds a value from the items that follow a tagged array's marker. Always a plain function."""
Shapes = dict[bytes, bytes]
"""The table's line for each marker that a value uses."""
ValueWriter = Callable[[Any, Shapes], TaggedArray]
IsStorable = Callable[[Any], bool]

MARKER_CODE = 83
"""The msgpack extension type of a marker."""
CACHED = 1024
"""How many classes, or shapes, each cache keeps."""


class Shape(NamedTuple):
    """All that a tagged array leaves unsaid."""

    kind: Kind
    name: ClassName
    fields: tuple[str, ...] = ()
    """The fields that the class declared. For an "object", the name of its base instead."""
    stored: tuple[str, ...] = ()
    """The attributes whose values the tagged array holds, in order."""
    fields_set: tuple[str, ...] = ()

    def to_line(self) -> bytes:
        stored = None if self.stored == self.fields else self.stored
        parts = self.kind, self.name, self.fields, stored, self.fields_set
        return json.dumps(parts, separators=(",", ":")).encode()


def _marker_of(line: bytes) -> bytes:
    # Seven bits to a byte, so that the encoder never takes one for the start of binary data.
    return bytes(byte & 0x7F for byte in blake2b(line, digest_size=8).digest())


@lru_cache(CACHED)
def parse(line: bytes) -> tuple[bytes, Shape]:
    """Return the marker that a line of the table defines, and its shape."""
    kind, name, fields, stored, fields_set = json.loads(line)
    stored = fields if stored is None else stored
    shape = Shape(kind, ClassName(*name), tuple(fields), tuple(stored), tuple(fields_set))
    return _marker_of(line), shape


def declare(shape: Shape) -> tuple[ExtType, bytes, bytes]:
    """Return a shape's marker, and the key and line of its entry in the table."""
    line = shape.to_line()
    marker = _marker_of(line)
    return ExtType(MARKER_CODE, marker), marker, line + b"\n"


def fixed_writer(shape: Shape, split: Callable[[Any], Iterable[Any]]) -> ValueWriter:
    """Return the writer for a class whose instances all have one shape."""
    marker, key, line = declare(shape)

    def write(value: Any, shapes: Shapes) -> TaggedArray:
        shapes[key] = line
        return [marker, *split(value)]

    return write


def attributes_writer(shape: Shape, split: Callable[[Any], dict[str, Any]]) -> ValueWriter:
    """Return the writer for a class whose instances may differ in the attributes that they hold."""

    @lru_cache(CACHED)
    def declared(*stored: str) -> tuple[ExtType, bytes, bytes]:
        return declare(shape._replace(stored=stored))

    def write(value: Any, shapes: Shapes) -> TaggedArray:
        attributes = split(value)
        marker, key, line = declared(*attributes)
        shapes[key] = line
        return [marker, *attributes.values()]

    return write


def misfit(shape: Shape, problem: str, fix: str) -> CodecError:
    return CodecError(f"A stored {shape.name} no longer fits its class: {problem}. {fix}.")


def checked(item: Any, *classes: type) -> Any:
    """Return a stored item, which is damaged unless it is of one of these classes.

    Readers check what they pass to a constructor that iterates or parses: given a `range`, it
    would turn a few damaged bytes into any amount of time and memory.
    """
    if not isinstance(item, classes):
        raise TypeError(f"expected {classes[0].__name__}, not {type(item).__name__}")
    return item
