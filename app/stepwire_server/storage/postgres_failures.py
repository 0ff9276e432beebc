"""Sorts the errors of PostgreSQL and its driver."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg
from sqlalchemy.exc import DBAPIError

from stepwire_server.errors import Unavailable
from stepwire_server.storage.failures import Blocked, DiskFull, Overdue

# By SQLSTATE code, or else by its class. Any other is the query's own fault.
_KINDS: dict[str, type[Unavailable]] = {
    "08": Unavailable,  # Connection failed
    "25006": Unavailable,  # Read-only, as a standby is
    "25P03": Unavailable,  # Idle in a transaction for too long
    "25P04": Overdue,  # transaction_timeout
    "28": Unavailable,  # Authorization refused
    "40": Blocked,  # Deadlock or serialization failure
    "53": Unavailable,  # Out of resources
    "53100": DiskFull,
    "55": Unavailable,  # Object not available
    "55P03": Blocked,  # lock_timeout
    "57": Unavailable,  # Shut down
    "57014": Overdue,  # statement_timeout
    "58": Unavailable,  # System error
}
_UNDONE = (
    asyncpg.DeadlockDetectedError,
    asyncpg.InsufficientResourcesError,
    asyncpg.LockNotAvailableError,
    asyncpg.QueryCanceledError,
    asyncpg.ReadOnlySQLTransactionError,
)


@contextmanager
def translated() -> Iterator[None]:
    """Raise `Unavailable`, or a kind of it, for an error that may pass."""
    try:
        yield
    except Exception as error:
        if kind := _kind_of(error):
            raise kind(describe(error)) from error
        raise


def describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it does not answer in time"
    cause = getattr(error, "orig", error)
    return str(cause).partition("\n")[0] or type(cause).__name__


def was_undone(failure: Unavailable) -> bool:
    """Whether the database itself has said that the transaction did not commit."""
    return isinstance(failure.__cause__, _UNDONE)


def _kind_of(error: Exception) -> type[Unavailable] | None:
    if isinstance(error, TimeoutError):
        return Overdue
    if _is_lost_connection(error):
        return Unavailable
    code = getattr(getattr(error, "orig", error), "sqlstate", None) or ""
    return _KINDS.get(code) or _KINDS.get(code[:2])


def _is_lost_connection(error: BaseException) -> bool:
    # SQLAlchemy wraps the driver's error twice, and marks no loss that comes while it connects.
    if isinstance(error, DBAPIError) and not error.connection_invalidated and error.orig:
        error = error.orig.__cause__ or error
    return (
        # asyncpg raises the second when the connection closes during the call.
        isinstance(error, OSError | asyncpg.InternalClientError)
        # It raises this class for a misuse too, which is a bug.
        or (isinstance(error, asyncpg.InterfaceError) and "closed" in str(error))
        or getattr(error, "connection_invalidated", False)
    )
