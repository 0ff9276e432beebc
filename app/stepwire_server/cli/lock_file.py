"""Lets commands find the process that is serving a SQLite file.

That process holds a lock beside the file, which dies with it, and leaves its URL there. The URL is
believed only while the lock is held, so it can't lead to whatever has the port after a crash.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from stepwire_server.storage.database import sqlite_file
from stepwire_server.storage.file_locks import LockableFile
from stepwire_server.storage.sqlite_files import PRIVATE

_POLL_SECONDS = 0.02


class Holder(NamedTuple):
    url: str
    lasting: bool
    """A server, as opposed to a command that stops serving when its own run has ended."""


class ServerLockFile:
    """For PostgreSQL, or where no file can be made, every claim succeeds and nobody is found."""

    def __init__(self, database_url: str) -> None:
        file = sqlite_file(database_url)
        self.file = file.expanduser().resolve() if file else None
        self._note: Path | None = None

    @contextmanager
    def claim(self, seconds: float = 0) -> Iterator[bool]:
        """Hold the database for the block. Yields False if another still has it after `seconds`."""
        with ExitStack() as held:
            yield self.file is None or self._lock(held, seconds)
        self._note = None

    def announce(self, holder: Holder) -> None:
        if self._note:
            self._note.touch(PRIVATE)
            self._note.write_text(json.dumps(holder))

    def holder(self) -> Holder | None:
        """Who has the database, once a claim has failed. None if it is not taking requests."""
        with suppress(OSError, ValueError):
            return Holder(*json.loads(Path(f"{self.file}-url").read_bytes()))
        return None

    def _lock(self, held: ExitStack, seconds: float) -> bool:
        lock = held.enter_context(closing(LockableFile(Path(f"{self.file}-holder"))))
        try:
            if not _lock_within(lock, seconds):
                return False
        except OSError:
            return True  # Opening the database itself will report the trouble, in better words.
        self._note = Path(f"{self.file}-url")
        self._note.unlink(missing_ok=True)
        held.callback(self._note.unlink, missing_ok=True)
        return True


def _lock_within(lock: LockableFile, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not lock.try_lock():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
