"""Keeps large JSON payloads from being stored again and again.

A thread's successive states form one chain of *documents*, each a delta from the one before. An
event or a run's output that is a state refers to a document. Any other large payload is stored as
a delta from the latest one if it repeats much of it. Small payloads are stored as they are.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from stepwire.deltas import Splice, diff, patch
from stepwire_server.errors import Gone
from stepwire_server.storage.database import Database
from stepwire_server.storage.packing import pack, unpack
from stepwire_server.storage.tables import documents
from stepwire_server.storage.writer import Row

Packed: TypeAlias = bytes | list[Any]
"""A payload itself, or `[document number, splices]`."""

_LARGE = 512
_ROW_OVERHEAD = 48
# A document is stored whole once its chain outweighs it, which bounds the cost of a read.
_CHAIN_RATIO = 3

_THREAD = documents.c.thread_key == sa.bindparam("key")
_NEWEST = (
    sa.select(documents.c.base)
    .where(_THREAD, documents.c.number <= sa.bindparam("number"))
    .order_by(documents.c.number.desc())
    .limit(1)
    .scalar_subquery()
)
_CHAIN = (
    sa.select(documents.c.number, documents.c.base, documents.c.data)
    .where(_THREAD, documents.c.number >= _NEWEST)
    .where(documents.c.number.between(sa.bindparam("first"), sa.bindparam("number")))
    .order_by(documents.c.number)
)


class StateJson(NamedTuple):
    number: int
    base: int
    weight: int
    """Roughly, the bytes to read from its base to here."""
    text: bytes


NO_STATE_JSON = StateJson(0, 0, 0, b"")
LATEST = 2**31 - 1


def load_state_json(
    connection: sa.Connection, thread_key: int, number: int, known: StateJson = NO_STATE_JSON
) -> StateJson:
    """The newest document up to `number`, read onward from a `known` one if that is on the way."""
    start = known if known.number < number else NO_STATE_JSON
    reached, base, weight, text = start.number, start.base, start.weight, bytearray(start.text)
    wanted = {"key": thread_key, "number": number, "first": start.number + 1}
    for reached, base, data in connection.execute(_CHAIN, wanted):
        if reached == base:
            text, weight = bytearray(unpack(data)), 0
        else:
            patch(text, unpack(data))
        weight += len(data) + _ROW_OVERHEAD
    return StateJson(reached, base, weight, bytes(text))


class StateJsonWriter:
    def __init__(self, thread_key: int, latest: StateJson) -> None:
        self.latest = latest
        self._thread_key = thread_key
        self._rows: list[Row] = []

    def refer_to_state(self, text: bytes) -> Packed:
        if len(text) < _LARGE:
            return text
        if text != self.latest.text:
            self._append(text)
        return [self.latest.number, []]

    def refer_to(self, text: bytes) -> Packed:
        if len(text) < _LARGE or not self.latest.text:
            return text
        splices = diff(self.latest.text, text)
        return [self.latest.number, splices] if _saves_much(splices, text) else text

    def pack_output(self, text: bytes) -> bytes:
        return pack(self.refer_to_state(text))

    def take_rows(self) -> list[Row]:
        rows, self._rows = self._rows, []
        return rows

    def _append(self, text: bytes) -> None:
        last, number = self.latest, self.latest.number + 1
        base, weight = number, 0
        content: bytes | list[Splice] = text
        if last.text and last.weight <= _CHAIN_RATIO * len(text):
            splices = diff(last.text, text)
            if _saves_much(splices, text):
                base, weight, content = last.base, last.weight, splices
        data = pack(content)
        self.latest = StateJson(number, base, weight + len(data) + _ROW_OVERHEAD, text)
        self._rows.append(
            {"thread_key": self._thread_key, "number": number, "base": base, "data": data}
        )


def _saves_much(splices: list[Splice], text: bytes) -> bool:
    return sum(len(splice[2]) for splice in splices) < len(text) * 2 // 3


class StateJsonReader:
    """Resolves one thread's payloads, cheaply if they are asked for in their order."""

    def __init__(
        self, database: Database, thread_key: int, known: StateJson = NO_STATE_JSON
    ) -> None:
        self._database = database
        self._thread_key = thread_key
        self._current = known

    async def resolve(self, packed: Packed) -> bytes:
        if isinstance(packed, bytes):
            return packed
        number, splices = packed
        if self._current.number != number:
            load = partial(
                load_state_json, thread_key=self._thread_key, number=number, known=self._current
            )
            self._current = await self._database.read(load)
        if self._current.number != number:
            raise Gone("thread_deleted", "The thread was deleted while it was being read.")
        if not splices:
            return self._current.text
        text = bytearray(self._current.text)
        patch(text, splices)
        return bytes(text)

    async def unpack_output(self, output: bytes) -> bytes:
        return await self.resolve(unpack(output))
