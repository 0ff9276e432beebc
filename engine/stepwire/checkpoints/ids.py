"""Ids of checkpoints, which sort by age, and of tasks and interrupts, which are reproducible."""

from __future__ import annotations

import os
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import blake2b
from time import time_ns

_EPOCH = datetime.fromtimestamp(0, UTC)
_THREE_DIGITS = [f"{number:03x}" for number in range(1000)]
_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")
_TICKS_AT_EPOCH = (_EPOCH - datetime(1582, 10, 15, tzinfo=UTC)) // timedelta(microseconds=1) * 10
"""A version 6 UUID counts tenths of a microsecond from the start of the Gregorian calendar."""


class CheckpointIds:
    """Makes version 7 UUIDs that keep rising, even when the clock doesn't.

    LangGraph's are of version 6, which sort after those, so an imported thread keeps to that one.
    """

    __slots__ = ("_is_version_6", "_last", "_tail")

    def __init__(self) -> None:
        self._last = 0
        self._is_version_6 = False
        random = os.urandom(8).hex()
        self._tail = f"-8{random[1:4]}-{random[4:]}"

    def stay_after(self, checkpoint_id: str) -> None:
        self._last = max(self._last, _microseconds(checkpoint_id))
        self._is_version_6 |= is_version_6(checkpoint_id)

    def next(self) -> str:
        now = time_ns() // 1000
        self._last = now = now if now > self._last else self._last + 1
        if self._is_version_6:
            ticks = f"{now * 10 + _TICKS_AT_EPOCH:015x}"
            return f"{ticks[:8]}-{ticks[8:12]}-6{ticks[12:]}{self._tail}"
        return _millisecond_digits(now // 1000) + _THREE_DIGITS[now % 1000] + self._tail


def is_version_6(checkpoint_id: str) -> bool:
    return checkpoint_id[13:15] == "-6"


def created_at(checkpoint_id: str) -> datetime:
    return _EPOCH + timedelta(microseconds=_microseconds(checkpoint_id))


def task_id(seed: str, key: str) -> str:
    """A version 8 UUID that depends on nothing but its arguments."""
    digits = digest(f"{seed}/{key}")
    return f"{digits[:8]}-{digits[8:12]}-8{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


def interrupt_id(task_id: str, index: int) -> str:
    return digest(f"{task_id}?{index}")


def is_interrupt_id(value: object) -> bool:
    return isinstance(value, str) and _INTERRUPT_ID.fullmatch(value) is not None


@lru_cache(1)
def _millisecond_digits(milliseconds: int) -> str:
    return f"{milliseconds >> 16:08x}-{milliseconds & 0xFFFF:04x}-7"


def _microseconds(checkpoint_id: str) -> int:
    high, low = int(checkpoint_id[:8] + checkpoint_id[9:13], 16), int(checkpoint_id[15:18], 16)
    if is_version_6(checkpoint_id):
        return ((high << 12 | low) - _TICKS_AT_EPOCH) // 10
    return high * 1000 + low


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()
