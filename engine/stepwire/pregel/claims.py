"""One run at a time on a thread, within this process."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from concurrent.futures import Future
from threading import Lock
from typing import Any, Protocol

from stepwire.errors import ThreadBusyError


class Claimant(Protocol):
    def is_abandoned(self) -> bool:
        """Whether its caller has stopped reading it, as seen from the current thread or task."""

    def yield_thread(self, thread_id: str) -> Iterable[Future[Any]]:
        """Stop where it stands. Returns the saves that the thread's next run must wait for."""


_holders: dict[Hashable, Claimant] = {}
_lock = Lock()


def claim(key: Hashable, claimant: Claimant, thread_id: str) -> Claimant | None:
    """Take the thread. Returns the abandoned run that held it, which has yet to yield it."""
    with _lock:
        holder = _holders.get(key)
        if holder is not None and not holder.is_abandoned():
            raise ThreadBusyError(
                f"Thread {thread_id!r} is busy with another run. Wait for that to end, or close "
                "its stream."
            )
        _holders[key] = claimant
        return holder


def release(key: Hashable, claimant: Claimant) -> None:
    # No lock: a finalizer may call this, and only the holder or its successor changes the entry.
    if _holders.get(key) is claimant:
        _holders.pop(key, None)
