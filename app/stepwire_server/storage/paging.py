"""Which part of a listing is wanted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa


@dataclass(frozen=True, slots=True)
class Page:
    limit: int
    offset: int = 0

    def parts(self, size: int) -> Iterator[Page]:
        """For a reader that starts each part after the last item of the one before."""
        for start in range(0, self.limit, size):
            yield Page(min(self.limit - start, size), 0 if start else self.offset)

    def of(self, query: sa.Select[Any]) -> sa.Select[Any]:
        return query.limit(self.limit).offset(self.offset)
