"""Encrypts users' data on its way into the database, and decrypts it on its way out.

A column of the type `Private` does so by itself in every SQLAlchemy statement. A `Writer` goes
straight to the driver, so what it is given and what it finds pass through the functions here.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from stepwire_server.storage.writer import Insert, Lookup, Row, Update, Writes

if TYPE_CHECKING:
    from stepwire_server.storage.cipher import Cipher

# A dialect belongs to one engine, and is all that a column's type is told of its connection.
_ciphers: WeakKeyDictionary[sa.Dialect, Cipher] = WeakKeyDictionary()


def make_cipher(keys: Sequence[str]) -> Cipher | None:
    if not keys:
        return None
    from stepwire_server.storage.cipher import Cipher

    return Cipher(keys)


def attach_cipher(connection: sa.Connection, cipher: Cipher) -> None:
    """To every connection of this one's engine."""
    _ciphers[connection.dialect] = cipher


def cipher_of(connection: sa.Connection) -> Cipher | None:
    return _ciphers.get(connection.dialect)


class Private(sa.TypeDecorator[bytes]):
    """Users' data. `column` is bound into each encrypted value, so it can never change."""

    impl = sa.LargeBinary
    cache_ok = True

    def __init__(self, column: bytes) -> None:
        super().__init__()
        self.column = column

    def process_bind_param(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        if value is None or (cipher := _ciphers.get(dialect)) is None:
            return value
        return cipher.encrypt(value, self.column)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        if value is None or (cipher := _ciphers.get(dialect)) is None:
            return value
        return cipher.decrypt(value, self.column)


class WriterEncryption:
    """Does for a writer's statements on these tables what `Private` does for SQLAlchemy's."""

    def __init__(self, tables: Iterable[sa.Table]) -> None:
        self._private = {table.name: private_columns(table) for table in tables}

    def encrypt(self, cipher: Cipher, writes: Writes) -> Writes:
        rows = {how: self._encrypt_rows(cipher, how, plain) for how, plain in writes.rows.items()}
        return replace(writes, rows=rows)

    def decrypt(self, cipher: Cipher, how: Lookup, row: Sequence[Any]) -> list[Any]:
        private = self._private[how.table]
        return [
            cipher.decrypt(value, private[name]) if value and name in private else value
            for name, value in zip(how.columns, row, strict=True)
        ]

    def _encrypt_rows(self, cipher: Cipher, how: Insert | Update, plain: list[Row]) -> list[Row]:
        rows = [row.copy() for row in plain]
        for name, column in self._private[how.table].items():
            # PostgreSQL is sent whole rows, so a value that is not written is blanked.
            is_written = name in how.columns
            for row in rows:
                if (value := row[name]) is not None:
                    row[name] = cipher.encrypt(value, column) if is_written else None
        return rows


def private_columns(table: sa.Table) -> Mapping[str, bytes]:
    """By its name, what each one's values are bound to."""
    return {it.name: it.type.column for it in table.c if isinstance(it.type, Private)}
