"""Locks on files that last until they are released or their process dies, whatever else it does.

A POSIX lock, which is the kind that SQLite takes, does not: a process loses all that it has on a
file when it closes any descriptor of that file, as a node does that searches the project's folder.
These locks belong to one open file instead. They and POSIX locks exclude each other.
"""

from __future__ import annotations

import os
import struct
import sys
from pathlib import Path
from threading import Lock
from typing import NamedTuple


class ByteRange(NamedTuple):
    start: int
    length: int


SQLITE_LOCK_BYTES = ByteRange(0x4000_0000, 512)
"""Where SQLite locks a database. Earlier releases held their lock files through SQLite."""

HAS_SHARED_RANGE_LOCKS = sys.platform in ("linux", "darwin")
"""Elsewhere, use only exclusive locks, and only one range of a file."""


class LockableFile:
    """Opens its file, or creates it, at the first lock. A forked child inherits none of its locks.

    Two of these on one file exclude each other, also within a process.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def try_lock(self, span: ByteRange = SQLITE_LOCK_BYTES, *, shared: bool = False) -> bool:
        """Take the lock without waiting. False means that someone else holds it."""
        descriptor = self._open() if self._descriptor is None else self._descriptor
        try:
            _lock(descriptor, span, shared)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def unlock(self, span: ByteRange = SQLITE_LOCK_BYTES) -> None:
        if self._descriptor is not None:
            _unlock(self._descriptor, span)

    def close(self) -> None:
        """Release its locks. Like any close, this also drops the process's POSIX locks."""
        with _open_files_mutex:
            if self._descriptor is not None:
                descriptor, self._descriptor = self._descriptor, None
                _open_files.remove(self)
                os.close(descriptor)

    def close_if_deleted(self) -> None:
        """Have the next lock be on the file that is now at the path."""
        if self._descriptor is not None and os.fstat(self._descriptor).st_nlink == 0:
            self.close()

    def _open(self) -> int:
        with _open_files_mutex:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            _open_files.add(self)
            return self._descriptor


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, span: ByteRange, shared: bool) -> None:
        os.lseek(descriptor, span.start, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, span.length)

    def _unlock(descriptor: int, span: ByteRange) -> None:
        os.lseek(descriptor, span.start, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, span.length)

elif sys.platform == "linux" or sys.platform == "darwin":
    import fcntl

    _DARWIN_F_OFD_SETLK = 90  # Not every build of Python for macOS has a name for it.

    def _lock(descriptor: int, span: ByteRange, shared: bool) -> None:
        _set_lock(descriptor, span, fcntl.F_RDLCK if shared else fcntl.F_WRLCK)

    def _unlock(descriptor: int, span: ByteRange) -> None:
        _set_lock(descriptor, span, fcntl.F_UNLCK)

    def _set_lock(descriptor: int, span: ByteRange, kind: int) -> None:
        """Each system orders the fields of `struct flock` in its own way. The pid must be 0."""
        if sys.platform == "linux":
            request = struct.pack("hhqqi0q", kind, os.SEEK_SET, span.start, span.length, 0)
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
        else:
            request = struct.pack("qqihh", span.start, span.length, 0, kind, os.SEEK_SET)
            fcntl.fcntl(descriptor, _DARWIN_F_OFD_SETLK, request)

else:
    import fcntl

    def _lock(descriptor: int, span: ByteRange, shared: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(descriptor: int, span: ByteRange) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


_open_files: set[LockableFile] = set()
_open_files_mutex = Lock()
"""Held across a fork, so that the child finds each descriptor that it inherits in the set."""


def _close_inherited_files() -> None:
    """A child's copy of a descriptor would keep its locks alive after the parent has died."""
    _open_files_mutex.release()
    for file in list(_open_files):
        file.close()


if sys.platform != "win32":
    os.register_at_fork(
        before=_open_files_mutex.acquire,
        after_in_parent=_open_files_mutex.release,
        after_in_child=_close_inherited_files,
    )
