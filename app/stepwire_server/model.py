"""Threads, runs and their options. A field that is `bytes` is JSON, unless it says not.

The fields of `Thread` and `Run` are the columns of their tables, so they can't be renamed.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from time import time_ns
from typing import Any, Literal, NamedTuple, TypeAlias

from stepwire import Durability
from stepwire.codec import decode, encode
from stepwire_server.errors import Superseded

RunStatus: TypeAlias = Literal[
    "pending", "running", "success", "interrupted", "drained", "cancelled", "error"
]
Rest: TypeAlias = Literal["idle", "interrupted", "drained", "cancelled", "error"]
ThreadStatus: TypeAlias = Literal["busy", "idle", "interrupted", "drained", "cancelled", "error"]
IfBusy: TypeAlias = Literal["enqueue", "reject", "interrupt", "rollback"]
TtlStrategy: TypeAlias = Literal["delete", "keep_latest"]

Stage: TypeAlias = tuple[int, object]
"""Changes whenever those who wait on a run, or follow a thread, have reason to read it again."""

OPEN: tuple[RunStatus, ...] = ("pending", "running")
RETURNED: tuple[RunStatus, ...] = ("success", "interrupted")
"""The graph came to its end or to a pause, as opposed to failing or being stopped."""
DEFAULT_MODES = ("values", "updates", "messages", "custom")

EventFields: TypeAlias = tuple[int, str, tuple[str, ...], bytes, int | None]
"""An event's id, mode, namespace and JSON, and the id of the event that holds its metadata."""
METADATA = "metadata"
"""The mode of an event that no client sees: it holds what a message's tokens have in common."""
OPEN_MESSAGES = 256
"""An event refers only to one of its attempt's last so many `METADATA` events."""
EVENT_OVERHEAD = 160
"""Roughly what an event takes up in memory, besides its data."""

MINUTE = 60_000_000

_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)


ENGINE, HOSTED = "stepwire", "langgraph"
"""What wrote a thread. Only an earlier release left `HOSTED` ones, which are converted."""


def now() -> int:
    """In microseconds, like every time that is stored."""
    return time_ns() // 1000


def moment(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else _UNIX_EPOCH + timedelta(microseconds=microseconds)


def from_moment(time: datetime) -> int:
    return (time - _UNIX_EPOCH) // timedelta(microseconds=1)


def from_minutes(minutes: float) -> int:
    return math.ceil(minutes * MINUTE)


def new_id() -> str:
    """A version 7 UUID, so that ids sort by age."""
    milliseconds, nanoseconds = divmod(time_ns(), 1_000_000)
    time, random = f"{milliseconds:012x}{nanoseconds >> 8:03x}", os.urandom(8).hex()
    return f"{time[:8]}-{time[8:12]}-7{time[12:]}-8{random[1:4]}-{random[4:]}"


def address_of(owner: str, thread_id: str) -> str:
    """A thread's unique name. Each owner has ids of their own, and an id has no slash."""
    return f"{owner}/{thread_id}"


def is_address(name: str) -> bool:
    """As opposed to a run's id."""
    return "/" in name


def new_key(created_at: int | None = None) -> int:
    # Sorts by age. The rare clash fails its transaction, whose retry draws another.
    return (created_at or now()) << 10 | int.from_bytes(os.urandom(2)) >> 6


def _pause(thread_key: int, epoch: int) -> int:
    """It counts from a number of the thread's own, so one made again under its id has others."""
    return thread_key % 999_983 * 10 + epoch


@dataclass(kw_only=True)
class Thread:
    key: int = field(default_factory=new_key)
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

    @property
    def pause(self) -> int | None:
        """Names where it has stopped. Any run or edit that follows leaves another."""
        return None if self.holder else _pause(self.key, self.epoch)

    @property
    def stage(self) -> Stage:
        return self.epoch, self.key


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
    """Attempts in a row whose server died without their making progress. See `excuse`."""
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
    """Packed by `state_json`."""
    input: bytes | None = None
    """Encoded and packed. It is large and seldom needed, so a run is read without it."""

    @property
    def ended(self) -> bool:
        return self.status not in OPEN

    @property
    def stage(self) -> Stage:
        return self.attempt, self.status

    @property
    def pause(self) -> int | None:
        """That of its thread when it ended. Each of its attempts began one epoch."""
        if not (self.ended and self.first_epoch):
            return None
        return _pause(self.thread_key, self.first_epoch + self.attempt - 1)


class OpenRuns(NamedTuple):
    """A count of the runs that have not ended, for one status."""

    status: RunStatus
    hold_their_threads: bool
    """If not, they wait behind another run or a pause, and more workers wouldn't help."""
    number: int
    oldest_created_at: int


class Fence(NamedTuple):
    """An attempt's right to write. It lasts until its run ends or its thread's epoch does."""

    thread_key: int
    epoch: int
    run_id: str
    attempt: int

    def holds(self, thread: Thread | None) -> bool:
        return thread is not None and (thread.epoch, thread.holder) == (self.epoch, self.run_id)

    def check(self, thread: Thread | None) -> Thread:
        if thread is None or not self.holds(thread):
            raise Superseded
        return thread


class ThreadTtl(NamedTuple):
    """What becomes of a thread once it has been idle for so long."""

    microseconds: int
    strategy: TtlStrategy


ItemName: TypeAlias = tuple[str, str]
"""An item's path and key."""
UNRANKED = 2.0
"""The distance of an item that has no vector. Any other's is its score, negated."""


class ItemPlace(NamedTuple):
    """Sorts as a search does: the nearest first, and of equals the most recently updated."""

    distance: float
    age: int
    path: str
    key: str


class ItemScan(NamedTuple):
    """Some of an owner's items whose path has the prefix."""

    owner: str
    prefix: str
    limit: int
    after: ItemPlace | None = None


class StoredItem(NamedTuple):
    """An item of the long-term store."""

    path: str
    """Its namespace, with a period after each label."""
    key: str
    created_at: int
    updated_at: int
    ttl: int | None
    fields: bytes | None
    """The `index` of its put, if that had one."""
    size: int
    value: bytes | None
    """Encoded. A listing may leave it out."""
    distance: float = UNRANKED

    @property
    def name(self) -> ItemName:
        return self.path, self.key

    @property
    def place(self) -> ItemPlace:
        return ItemPlace(self.distance, -self.updated_at, self.path, self.key)


class Embedding(NamedTuple):
    embedder: str
    """The id of the index under which it was made."""
    vectors: bytes | None
    """Packed, and each of length 1. An item with no text to embed has none."""
    was_refused: bool = False


class ItemChange(NamedTuple):
    path: str
    key: str
    value: bytes | None
    """None deletes the item."""
    ttl: int | None = None
    fields: bytes | None = None
    embedding: Embedding | None = None


@dataclass(frozen=True)
class Caller:
    """Who is asking. Nodes see it as `runtime.server_info.user`."""

    identity: str = ""
    """The owner of all that the caller makes. It is empty on a server without credentials."""
    claims: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How a run executes. A resume starts from the options of the run that it follows."""

    stream_mode: list[str] | None = None
    subgraphs: bool = False
    recursion_limit: int | None = None
    max_concurrency: int | None = None
    configurable: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    context: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    durability: Durability = "async"
    interrupt_before: list[str] | Literal["*"] | None = None
    interrupt_after: list[str] | Literal["*"] | None = None
    timeout: float | None = None
    checkpoint_id: str | None = None
    checkpoint_ns: str = ""
    if_busy: IfBusy = "enqueue"
    claims: dict[str, Any] = field(default_factory=dict)
    """The JWT claims of whoever posted the run."""
    extra: dict[str, Any] = field(default_factory=dict)
    """What is remembered of the request, and has no bearing on how the run executes."""

    @property
    def recorded_modes(self) -> frozenset[str]:
        return frozenset(self.stream_mode or DEFAULT_MODES)

    def encoded(self) -> bytes:
        given = vars(self).items()
        return encode({name: value for name, value in given if value != _UNSTORED[name]})

    @staticmethod
    def decoded(data: bytes) -> RunOptions:
        """Fields that a newer Stepwire has added are left out, which is enough to show the run."""
        stored = decode(data)
        return RunOptions(
            **{name: stored[name] if name in stored else copy(it) for name, it in _UNSTORED.items()}
        )

    @staticmethod
    def are_newer(data: bytes) -> bool:
        """Whether they ask for something unknown here, so that the run must not execute here."""
        return bool(decode(data).get("version", 1) > OPTIONS_VERSION)


OPTIONS_VERSION = 1
"""Stored options have a `version`, which is left out if it is 1.

To add a field that changes how a run executes, raise this, and store it with the options that use
the field. A cluster's older members then leave those runs to the newer ones.
"""

_UNSTORED: dict[str, Any] = {
    **dict.fromkeys(("stream_mode", "recursion_limit", "max_concurrency", "context", "timeout")),
    **dict.fromkeys(("interrupt_before", "interrupt_after", "checkpoint_id")),
    **{name: {} for name in ("configurable", "metadata", "claims", "extra")},
    "tags": [],
    "subgraphs": False,
    "durability": "async",
    "checkpoint_ns": "",
    "if_busy": "enqueue",
}
"""The value that each field has when it is not stored. Unlike a default, it can never change."""
