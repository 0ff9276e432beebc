"""Doubles the locks that keep a SQLite database safe, with ones that users' code can't drop.

SQLite's are POSIX locks, which a process loses when any of its code opens and closes the file.
Another program then believes that it is alone: on opening the database it resets the log's index
(`-shm`), and on closing it deletes the log (`-wal`), to which we would go on committing.

The locks of a single transaction are not doubled. If they are lost, Stepwire's writers still take
turns, but a program that writes to the database during that transaction can corrupt it.

The bytes that SQLite locks are part of its file format: https://sqlite.org/walformat.html.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from stepwire_server.errors import Unavailable
from stepwire_server.storage.file_locks import (
    HAS_SHARED_RANGE_LOCKS,
    SQLITE_LOCK_BYTES,
    ByteRange,
    LockableFile,
)

_DATABASE_IN_USE = ByteRange(SQLITE_LOCK_BYTES.start + 2, 510)
"""SQLite's SHARED lock, on the database."""
_INDEX_IN_USE = ByteRange(128, 1)
"""SQLite's DMS lock, on the index."""
_WRITING = ByteRange(SQLITE_LOCK_BYTES.start + SQLITE_LOCK_BYTES.length, 1)
"""A byte of the database that only Stepwire locks.

SQLite's write lock is exclusive, so doubling it would lock out our own connection.
"""


class Guard:
    """This base class does nothing. `guard_for` picks the one that a database needs."""

    def protect_log(self) -> None:
        """Call it once the database is in WAL mode: a change of mode needs the file to itself."""

    def protect_index(self) -> None:
        """Call it once a connection has read: SQLite resets a stale index only if it is unused."""

    def try_start_writing(self) -> bool:
        """Keep out Stepwire's other writers, in any process. False means that one is at work."""
        return True

    def stop_writing(self) -> None:
        """Let the next writer in. Any thread may call it."""

    def release(self) -> None:
        """Call it before closing the connections, so that the last of them can delete the log."""

    def close(self) -> None:
        """Call it after closing the connections."""


def guard_for(database: Path) -> Guard:
    """A file that we can't write needs none."""
    if not os.access(database, os.W_OK):
        return Guard()
    if not HAS_SHARED_RANGE_LOCKS:
        return _TurnTakingGuard(database)
    with suppress(KeyError, IndexError):
        return _spare_guards[database].pop()
    return _LockingGuard(database)


class _TurnTakingGuard(Guard):
    """For Windows, which doesn't lose its locks, and BSD, where they can't be doubled."""

    def __init__(self, database: Path) -> None:
        self._turn = LockableFile(Path(f"{database}-writer"))

    def try_start_writing(self) -> bool:
        return self._turn.try_lock()

    def stop_writing(self) -> None:
        self._turn.unlock()

    def close(self) -> None:
        self._turn.close()


class _LockingGuard(Guard):
    def __init__(self, database: Path) -> None:
        self._path = database
        self._database = LockableFile(database)
        self._index = LockableFile(Path(f"{database}-shm"))

    def protect_log(self) -> None:
        _share(self._database, _DATABASE_IN_USE)

    def protect_index(self) -> None:
        _share(self._index, _INDEX_IN_USE)

    def try_start_writing(self) -> bool:
        return self._database.try_lock(_WRITING)

    def stop_writing(self) -> None:
        self._database.unlock(_WRITING)

    def release(self) -> None:
        self._index.unlock(_INDEX_IN_USE)
        self._database.unlock(_DATABASE_IN_USE)

    def close(self) -> None:
        """Closing our files would drop the locks of this process's other connections.

        So while the database has any connection, the files stay open, for the next guard to use.
        """
        if self._has_connections():
            _spare_guards.setdefault(self._path, []).append(self)
            return
        for guard in (*_spare_guards.pop(self._path, ()), self):
            guard._index.close()
            guard._database.close()

    def _has_connections(self) -> bool:
        """If it has none, none can be made until our files are closed."""
        try:
            return not self._database.try_lock(_DATABASE_IN_USE)
        except OSError:  # The file can't be opened, so there is nothing of it to keep open.
            return False


_spare_guards: dict[Path, list[_LockingGuard]] = {}


def _share(file: LockableFile, span: ByteRange) -> None:
    try:
        file.close_if_deleted()  # A spare guard may have outlived its files.
        is_locked = file.try_lock(span, shared=True)
    except OSError as error:
        raise Unavailable(str(error)) from error
    if not is_locked:
        raise Unavailable("database is locked")
