"""A thread and a run, as they are stored. A field that is `bytes` is JSON, unless it says not."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import time_ns
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa

from stepwire.codec import decode, encode
from stepwire_server.storage.packing import pack, unpack
from stepwire_server.storage.tables import runs, threads

RunStatus: TypeAlias = Literal[
    "pending", "running", "success", "interrupted", "drained", "cancelled", "error"
]
Rest: TypeAlias = Literal["idle", "interrupted", "drained", "cancelled", "error"]
ThreadStatus: TypeAlias = Literal["busy", "idle", "interrupted", "drained", "cancelled", "error"]

OPEN: tuple[RunStatus, ...] = ("pending", "running")
RETURNED: tuple[RunStatus, ...] = ("success", "interrupted")
"""The graph came to its end or to a pause, as opposed to failing or being stopped."""

SELECT_THREADS = sa.select(threads)
SELECT_RUNS = sa.select(*(column for column in runs.c if column.name != "input"))
THREAD_COLUMNS = SELECT_THREADS.selected_columns.keys()
RUN_COLUMNS = SELECT_RUNS.selected_columns.keys()


def now() -> int:
    return time_ns() // 1000


def new_id() -> str:
    """A version 7 UUID, so that ids sort by age."""
    milliseconds, nanoseconds = divmod(time_ns(), 1_000_000)
    time, random = f"{milliseconds:012x}{nanoseconds >> 8:03x}", os.urandom(8).hex()
    return f"{time[:8]}-{time[8:12]}-7{time[12:]}-8{random[1:4]}-{random[4:]}"


def address_of(owner: str, thread_id: str) -> str:
    """A thread's unique name. Each owner has ids of their own, and an id has no slash."""
    return f"{owner}/{thread_id}"


def pack_input(input: Any) -> bytes:
    return pack(encode(input))


def unpack_input(data: bytes) -> Any:
    return decode(unpack(data))


def _new_key() -> int:
    # Sorts by age. The rare clash fails its transaction, whose retry draws another.
    return now() << 10 | int.from_bytes(os.urandom(2)) >> 6


@dataclass(kw_only=True)
class Thread:
    key: int = field(default_factory=_new_key)
    """What the thread's rows refer to. A thread that is deleted and made again has another."""
    version: int = 0
    """Rises with every change to it or to one of its open runs."""
    owner: str
    address: str
    graph: str | None = None
    engine: str | None = None
    status: ThreadStatus = "idle"
    rest: Rest = "idle"
    """Its status while no run holds it: how the last run that changed it ended."""
    resumable: bool = False
    holder: str | None = None
    """The run that is executing on it, or is about to."""
    last_run: str | None = None
    epoch: int = 0
    """Rises whenever the right to write changes hands. A write from an earlier epoch is refused."""
    posted: int = 0
    """How many runs it has had."""
    queued: int = 0
    """How many of them wait behind the holder, or behind a pause."""
    created_at: int = field(default_factory=now)
    updated_at: int = field(default_factory=now)
    metadata: bytes = b"{}"
    interrupts: bytes = b"[]"
    error: bytes | None = None

    @property
    def id(self) -> str:
        return self.address.rpartition("/")[2]


@dataclass(kw_only=True)
class Run:
    id: str
    owner: str
    thread_key: int
    thread_id: str
    number: int
    """Its place among its thread's runs, in the order in which they were accepted."""
    graph: str
    status: RunStatus = "pending"
    attempt: int = 0
    crashes: int = 0
    """Attempts in a row that died without making progress."""
    first_epoch: int | None = None
    drain_reason: bytes | None = None
    cancel: Literal["keep", "rollback"] | None = None
    end_id: int | None = None
    """The id of the event that closes its stream."""
    events_expired: bool = False
    idempotency_key: str | None = None
    fingerprint: bytes | None = None
    """A digest of the request that used the key."""
    created_at: int = field(default_factory=now)
    started_at: int | None = None
    ended_at: int | None = None
    options: bytes
    """Encoded `RunOptions`."""
    interrupts: bytes | None = None
    error: bytes | None = None
    output: bytes | None = None
    """Packed by `documents`."""
    input: bytes | None = None
    """Made by `pack_input`. It is large and seldom needed, so a run is read without it."""

    @property
    def ended(self) -> bool:
        return self.status not in OPEN


def thread_from(row: Sequence[Any]) -> Thread:
    return Thread(**dict(zip(THREAD_COLUMNS, row, strict=True)))


def run_from(row: Sequence[Any]) -> Run:
    return Run(**dict(zip(RUN_COLUMNS, row, strict=True)))
