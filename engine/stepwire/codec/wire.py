"""Driving msgpack: the frame around a value, and the hooks that write and read tagged arrays."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import compress
from types import FunctionType
from typing import Any

from msgpack import ExtType, Packer, unpackb

from stepwire.codec.dispatch import reader_for, writer_for
from stepwire.codec.salvage import Salvage
from stepwire.codec.shapes import MARKER_CODE, Shapes, TaggedArray, ValueReader
from stepwire.errors import CodecError

_FRAMED = b"\xc1"  # The one byte that no msgpack value starts with.
_TABLE_START = 5
_LARGEST_BUFFER_KEPT = 8 << 20
_CONTAINERS = frozenset({dict, list})
_FIXED_SIZE = frozenset({float, bool, type(None)})
_NATIVE = _CONTAINERS | _FIXED_SIZE | {str, int, bytes}
_BYTES_LOOKALIKES = frozenset({bytearray, memoryview})
_LONG_HEADERS = {0xDC: 3, 0xDD: 5}
"""The size of an array's header, by its first byte. A short array's is that byte alone."""

# These run no Python code, so threads can share them.
_array_header: Callable[[int], bytes] = Packer(buf_size=16).pack_array_header
_pack_number: Callable[[Any], bytes] = Packer(buf_size=16).pack


class _Encoder:
    """A packer, and what its hook has met in the value that it is packing."""

    __slots__ = ("pack", "shapes", "tagged")

    def __init__(self) -> None:
        self.tagged: list[TaggedArray] = []
        self.shapes: Shapes = {}
        self.pack = Packer(default=self.to_tagged, strict_types=True).pack

    def to_tagged(self, value: Any) -> TaggedArray:
        cls: type = type(value)
        tagged = writer_for(cls)(value, self.shapes)
        self.tagged.append(tagged)
        return tagged

    def pack_carefully(self, value: Any) -> bytes:
        """Pack what the quick packer can't: lone surrogates, and lookalikes of bytes."""

        def lower(item: Any) -> Any:
            if type(item) is list:
                return list(map(lower, item))
            if type(item) is dict:
                return dict(zip(item, map(lower, item.values()), strict=True))
            return self.to_tagged(item) if type(item) in _BYTES_LOOKALIKES else item

        packer = Packer(
            default=lambda item: lower(self.to_tagged(item)),
            strict_types=True,
            unicode_errors="surrogatepass",
        )
        data: bytes = packer.pack(lower(value))
        return data

    def rest(self, packed: bytes) -> None:
        """Become idle again, unless that would keep a large buffer."""
        if self.tagged:
            self.shapes.clear()
            self.tagged.clear()
        if len(packed) <= _LARGEST_BUFFER_KEPT:
            _idle_encoders.append(self)
        else:
            del self.pack  # It refers back to this encoder, and the cycle would keep the buffer.


# An encoder is off this list while in use, which makes `encode` thread-safe and re-entrant.
_idle_encoders: list[_Encoder] = []


def _idle_encoder() -> _Encoder:
    try:
        return _idle_encoders.pop()
    except IndexError:
        return _Encoder()


def encode(value: Any) -> bytes:
    """Return the bytes that stand for `value`, or raise `CodecError`."""
    if type(value) in _FIXED_SIZE or (type(value) is int and value.bit_length() < 64):
        return _pack_number(value)
    encoder = _idle_encoder()
    try:
        try:
            data: bytes = encoder.pack(value)
        except UnicodeEncodeError:
            data = encoder.pack_carefully(value)
        else:
            # msgpack takes a bytearray for bytes without asking the hook. One can only be
            # there if the output has a byte that opens a binary string.
            if (0xC4 in data or 0xC5 in data or 0xC6 in data) and _holds_bytes_lookalike(
                [value, *encoder.tagged]
            ):
                data = encoder.pack_carefully(value)
    except CodecError:
        raise
    except Exception as error:
        raise _unstorable(value, error) from error
    if encoder.tagged:
        data = _framed(b"".join(sorted(encoder.shapes.values())), data)
    encoder.rest(data)
    return data


def pack_items(items: list[Any]) -> bytes | None:
    """Return bytes that tell these items from others, unless that would take special care."""
    encoder = _idle_encoder()
    try:
        data = encoder.pack(items)
    except Exception:
        return None
    encoder.rest(data)
    return bytes(_items_of(data))


def concatenate(first: bytes, second: bytes) -> bytes:
    """Return the encoding of two lists as one, given theirs."""
    (table, body), (other_table, other_body) = _unframed(first), _unframed(second)
    if other_table not in table:
        table = b"".join(sorted({*(table + other_table).splitlines(keepends=True)}))
    header = _array_header(_length_of(body) + _length_of(other_body))
    return _framed(table, header, _items_of(body), _items_of(other_body))


def _framed(table: bytes, *body: bytes | memoryview) -> bytes:
    return b"".join((_FRAMED, len(table).to_bytes(4), table, *body))


def _unframed(data: bytes | bytearray | memoryview) -> tuple[bytes, memoryview]:
    """Return a value's table and its body."""
    if data[0] != _FRAMED[0]:
        return b"", memoryview(data)
    body_start = _TABLE_START + int.from_bytes(data[1:_TABLE_START])
    return bytes(data[_TABLE_START:body_start]), memoryview(data)[body_start:]


def _length_of(array: memoryview) -> int:
    size = _LONG_HEADERS.get(array[0])
    return int.from_bytes(array[1:size]) if size else array[0] & 0x0F


def _items_of(array: bytes | memoryview) -> memoryview:
    return memoryview(array)[_LONG_HEADERS.get(array[0], 1) :]


def _holds_bytes_lookalike(level: list[Any]) -> bool:
    """Search nested lists and dicts a level at a time, with no Python code run per item."""
    while not _CONTAINERS.isdisjoint(types := set(map(type, level))):
        if not _BYTES_LOOKALIKES.isdisjoint(types):
            return True
        if not _NATIVE.issuperset(types):  # Other objects would lead out of the value.
            level = list(compress(level, map(_CONTAINERS.__contains__, map(type, level))))
        level = gc.get_referents(*level)
    return not _BYTES_LOOKALIKES.isdisjoint(types)


def _unstorable(value: Any, error: Exception) -> CodecError:
    reason = f"{error!r}"
    if isinstance(error, RecursionError) or "recursion limit" in reason:
        reason = "it contains itself or is nested too deeply. Break the cycle, or flatten it"
    return CodecError(f"A {type(value).__qualname__} can't be stored: {reason}.")


def decode(data: bytes | bytearray | memoryview) -> Any:
    """Return the value that `encode` turned into `data`, or raise `CodecError`."""
    try:
        if data[0] == _FRAMED[0]:
            return _decode_framed(data)
        return unpackb(data, strict_map_key=False, unicode_errors="surrogatepass")
    except CodecError:
        raise
    except Exception as error:
        reason = type(error).__name__
        with suppress(Exception):  # The error may hold a damaged object, whose `repr` fails.
            reason = f"{error!r:.200}"
        raise CodecError(
            f"A stored value is damaged, or was not written by Stepwire: {reason}."
        ) from error


def _decode_framed(data: bytes | bytearray | memoryview) -> Any:
    table, body = _unframed(data)
    # The view is released even on an error, or a caller's bytearray could never be resized.
    with body:
        try:
            return _unpack(body, _read_table(table), _read_array)
        except CodecError:
            salvage = Salvage(table)
            readers = _standard_readers() | salvage.readers
            with suppress(KeyError):  # A marker that the table lacks. The first error says more.
                return salvage.finish(_unpack(body, readers, salvage.read_array, salvage.read_map))
            raise


def _unpack(
    body: memoryview,
    readers: dict[bytes, ValueReader],
    read_array: ValueReader,
    read_map: Callable[[dict[Any, Any]], Any] | None = None,
) -> Any:
    def read_marker(code: int, marker: bytes) -> Any:
        return readers[marker] if code == MARKER_CODE else ExtType(code, marker)

    return unpackb(
        body,
        ext_hook=read_marker,
        list_hook=read_array,
        object_hook=read_map,
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )


def _read_table(table: bytes) -> dict[bytes, ValueReader]:
    standard = _standard_readers()
    return standard | dict(map(reader_for, table.splitlines())) if table else standard


@cache
def _standard_readers() -> dict[bytes, ValueReader]:
    from stepwire.codec.standard import READERS

    return READERS


def _read_array(items: list[Any]) -> Any:
    # No stored value is a function, so an array that starts with one is a tagged array.
    if items and type(items[0]) is FunctionType:
        return items.pop(0)(items)
    return items
