"""The files that make up a SQLite database, and who may use them."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

from stepwire_server.errors import Unavailable

PRIVATE = 0o600

_SQLITES = ("", "-wal", "-shm")
_STEPWIRES = ("-lock", "-holder", "-url", "-writer")


def make_private(database: Path) -> None:
    """Create the database if it is missing. SQLite gives its other files the same mode.

    No existing file is opened, since closing it would drop this process's locks on it.
    """
    with suppress(OSError):  # It exists, or opening it will report the trouble.
        database.touch(PRIVATE, exist_ok=False)
    for suffix in (*_SQLITES, *_STEPWIRES):
        with suppress(OSError):  # It is missing, or is another user's.
            _close_to_others(Path(f"{database}{suffix}"))


def check_writable(database: Path) -> None:
    """SQLite silently opens for reading what it can't write."""
    for suffix in _SQLITES:
        path = Path(f"{database}{suffix}")
        if path.exists() and not os.access(path, os.W_OK):
            raise Unavailable(f"{path} is read-only")


def _close_to_others(path: Path) -> None:
    """SQLite never lets a group write, so one that may was let in on purpose."""
    mode = stat.S_IMODE(path.stat().st_mode)
    allowed = stat.S_IRWXU | (stat.S_IRWXG if mode & stat.S_IWGRP else 0)
    if mode & ~allowed:
        path.chmod(mode & allowed)
