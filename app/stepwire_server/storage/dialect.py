"""The SQL that the two databases spell differently."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa


class Dialect:
    def __init__(self, name: str) -> None:
        self.is_postgres = name == "postgresql"

    def insert(self, table: sa.Table) -> Any:
        """An INSERT that can say what to do on a conflict."""
        if self.is_postgres:
            from sqlalchemy.dialects import postgresql

            return postgresql.insert(table)
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)

    def among(self, column: sa.Column[Any], parameter: str) -> sa.ColumnElement[bool]:
        """`column IN parameter`, as one statement for any number of values. See `array`."""
        if self.is_postgres:
            element = sa.BigInteger if isinstance(column.type, sa.Integer) else sa.Text
            return column == sa.any_(sa.bindparam(parameter, type_=sa.ARRAY(element)))
        elements = sa.func.json_each(sa.bindparam(parameter)).table_valued("value")
        return column.in_(sa.select(elements.c.value))

    def array(self, values: Collection[Any]) -> Any:
        return list(values) if self.is_postgres else json.dumps(list(values))
