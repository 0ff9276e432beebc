"""Which part of a listing is wanted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa


@dataclass(frozen=True, slots=True)
class Page:
    limit: int
    offset: int = 0

    def of(self, query: sa.Select[Any]) -> sa.Select[Any]:
        return query.limit(self.limit).offset(self.offset)
