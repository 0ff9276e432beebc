"""How a database can fail a query, besides being plainly `Unavailable`.

Any other exception means that the database has rejected the query, or that the code has a bug.
Trying again later would mend neither.
"""

from __future__ import annotations

from sqlalchemy.exc import DBAPIError

from stepwire_server.errors import Unavailable

MOST_TRIES = 3
"""For a query that keeps failing while the database answers others."""


class Blocked(Unavailable):
    """The query needs what others hold for now, such as a lock. It is worth the wait."""


class DiskFull(Blocked):
    """Smaller writes may still fit."""


class Overdue(Unavailable):
    """The query has outlasted a time limit, the database's or ours."""


class Rejected(Exception):
    """The database works, and still can't do this query."""

    def __init__(self, last: Unavailable) -> None:
        super().__init__(f"The database answers other queries, and fails this one: {last.cause}")
        self.__cause__ = last


def cause_of(failure: Unavailable | DBAPIError) -> object:
    """What the database or its driver said, without the statement."""
    return failure.cause if isinstance(failure, Unavailable) else failure.orig
