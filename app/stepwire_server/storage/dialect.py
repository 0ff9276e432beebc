"""How the two databases ask for a column to be among many values."""

from __future__ import annotations

import json
from collections.abc import Collection
from enum import Enum
from typing import Any

import sqlalchemy as sa


class Dialect(Enum):
    POSTGRES = "postgresql"
    SQLITE = "sqlite"

    def among(self, column: sa.Column[Any], parameter: str) -> sa.ColumnElement[bool]:
        """`column IN parameter`, as one statement for any number of values. See `array`."""
        if self is Dialect.POSTGRES:
            element = sa.BigInteger if isinstance(column.type, sa.Integer) else sa.Text
            return column == sa.any_(sa.bindparam(parameter, type_=sa.ARRAY(element)))
        elements = sa.func.json_each(sa.bindparam(parameter)).table_valued("value")
        return column.in_(sa.select(elements.c.value))

    def array(self, values: Collection[Any]) -> Any:
        return list(values) if self is Dialect.POSTGRES else json.dumps(list(values))


def dialect_of(connection: sa.Connection) -> Dialect:
    return Dialect(connection.dialect.name)
