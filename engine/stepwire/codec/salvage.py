"""A second reading of a value with an unreadable part, in case no field keeps that part.

Say `User` has lost its field `address`, and the class `Address` is gone with it. Each stored
`Address` reads as a `_Loss`, and so does whatever holds a `_Loss`, up to the `User` that drops
it. A `_Loss` that gets to the top is raised. So none is ever seen by a class or by the caller.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from types import FunctionType
from typing import Any

from stepwire.codec.dispatch import dropped_items, reader_for
from stepwire.codec.shapes import ValueReader, parse
from stepwire.errors import CodecError


@dataclass(eq=False, slots=True)
class _Loss:
    error: CodecError


class Salvage:
    """The readers of one table, and msgpack's hooks, which pass a loss up instead of raising."""

    def __init__(self, table: bytes) -> None:
        self.readers: dict[bytes, ValueReader] = {}
        self._dropped: dict[ValueReader, set[int]] = {}
        for line in table.splitlines():
            try:
                marker, read = reader_for(line)
            except CodecError as error:
                self.readers[parse(line)[0]] = _losing(error)
            else:
                self.readers[marker], self._dropped[read] = read, dropped_items(line)

    def read_array(self, items: list[Any]) -> Any:
        if not items or type(items[0]) is not FunctionType:
            return _loss_among(items) or items
        read = items.pop(0)
        dropped = self._dropped.get(read, ())
        kept = (item for place, item in enumerate(items) if place not in dropped)
        try:
            return _loss_among(kept) or read(items)
        except CodecError as error:
            return _Loss(error)

    def read_map(self, items: dict[Any, Any]) -> Any:
        return _loss_among(chain(items, items.values())) or items

    def finish(self, value: Any) -> Any:
        if type(value) is _Loss:
            raise value.error
        return value


def _losing(error: CodecError) -> ValueReader:
    return lambda _: _Loss(error)


def _loss_among(items: Iterable[Any]) -> _Loss | None:
    return next((item for item in items if type(item) is _Loss), None)
