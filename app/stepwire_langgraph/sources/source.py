"""The threads and items in the tables of LangGraph's savers and stores.

Checkpoints are read only through a saver. Plain SQL does what no saver or store offers: it lists
the threads, tells whether one has changed, and pages through items with their times to live.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, ClassVar, NamedTuple

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from stepwire import Pregel, Record
from stepwire_langgraph import private
from stepwire_langgraph.checkpoints import ThreadNotConvertible, convert_thread
from stepwire_langgraph.sources.database import Condition, Row, SourceDatabase, SourceError
from stepwire_langgraph.sources.fit import Needs, noting_lost_classes

_ITEM_COLUMNS = {"prefix", "key", "value", "created_at", "updated_at"}
_ITEMS = "SELECT * FROM store"
_EVERYTHING, _NOTHING = Condition("1 = 1"), Condition("1 = 0")


class Selection(NamedTuple):
    """Everything, or else only the threads and items that it names."""

    thread_ids: Collection[str] = ()
    id_prefixes: Collection[str] = ()
    namespaces: Collection[str] = ()
    """Each has periods between its labels, and includes those below it."""


@dataclass(frozen=True, kw_only=True)
class SourceThread:
    id: str
    origin: str = ""
    """Tells it from any other thread that has the same id."""
    version: str = ""
    """Changes whenever the thread does."""
    has_checkpoints: bool = False
    graph: str | None = None
    user: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    created_at: datetime | None = None
    updated_at: datetime | None = None


class Reading(NamedTuple):
    """A thread as it was at one moment."""

    thread: SourceThread
    """With its times."""
    records: list[Record]
    needs: Needs


class SourceItem(NamedTuple):
    namespace: tuple[str, ...]
    key: str
    value: str
    """As JSON."""
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    ttl_minutes: float | None
    user: str | None


class Source:
    """A saver knows nothing of a thread but its checkpoints."""

    describes_threads: ClassVar[bool] = False
    """Whether threads come with their graph, user and metadata."""
    _THREADS: ClassVar[str] = "SELECT DISTINCT thread_id FROM checkpoints"

    def __init__(self, database: SourceDatabase, selection: Selection) -> None:
        self._database = database
        self.selection = selection
        checkpoints = database.columns("checkpoints")
        self._has_threads = {"thread_id", "checkpoint"} <= checkpoints
        self._has_items = database.columns("store") >= _ITEM_COLUMNS
        if self._has_threads and "checkpoint_id" not in checkpoints:
            raise SourceError("Its checkpoints have no ids, as with ShallowPostgresSaver.")
        if not (self._has_threads or self._has_items):
            raise SourceError("It has no table of LangGraph's checkpoints or store.")

    def count_threads(self) -> int:
        return self._database.count(self._THREADS, self._threads()) if self._has_threads else 0

    def count_items(self) -> int:
        return self._database.count(_ITEMS, self._items()) if self._has_items else 0

    def threads(self) -> Iterator[SourceThread]:
        if self._has_threads:
            for row in self._database.scan(self._THREADS, self._threads(), ["thread_id"]):
                yield self._thread(row)

    def items(self) -> Iterator[SourceItem]:
        if self._has_items:
            yield from map(
                self._item, self._database.scan(_ITEMS, self._items(), ["prefix", "key"])
            )

    def read(self, thread: SourceThread, graph: Any) -> Reading:
        """It keeps the version that was listed, so a change since then is imported again."""
        with self._database.snapshot(_serde_of(graph)) as plain, noting_lost_classes() as lost:
            saver = plain if isinstance(graph, Pregel) else private.with_graphs_types(graph, plain)
            newest = _root_checkpoint(saver, thread.id, None)
            records = list(convert_thread(graph, plain, thread.id))
            oldest_id = min(record.checkpoint_id for record in records if not record.ns)
            oldest = _root_checkpoint(saver, thread.id, oldest_id)
        created_at = thread.created_at or in_utc(oldest.checkpoint["ts"])
        updated_at = thread.updated_at or in_utc(newest.checkpoint["ts"])
        timed = replace(thread, created_at=created_at, updated_at=updated_at)
        return Reading(timed, records, Needs.of(newest, lost))

    def _thread(self, row: Row) -> SourceThread:
        """Most writes add a row. A task's question, answer or error replaces its earlier one."""
        database, thread_id = self._database, row["thread_id"]
        writes = f"FROM {database.writes_table} WHERE thread_id = ?"
        (extent,) = database.query(
            "SELECT min(checkpoint_id) AS oldest, max(checkpoint_id) AS newest, count(*) AS total, "
            f"(SELECT count(*) {writes}) AS writes FROM checkpoints WHERE thread_id = ?",
            thread_id,
            thread_id,
        )
        replaceable = database.query(
            f"SELECT {database.writes_column} {writes} AND idx < 0", thread_id
        )
        parts = [repr(row), repr(extent), *sorted(map(repr, replaceable))]
        return SourceThread(
            id=thread_id,
            origin=extent["oldest"] or "",
            version=sha256(ascii(parts).encode()).hexdigest(),
            has_checkpoints=bool(extent["total"]),
        )

    def _item(self, row: Row) -> SourceItem:
        value, expires_at = row["value"], row.get("expires_at")
        if isinstance(value, bytes):
            value = value.decode(errors="surrogateescape")
        return SourceItem(
            namespace=tuple(row["prefix"].split(".")),
            key=row["key"],
            value=value if isinstance(value, str) else json.dumps(value),
            created_at=in_utc(row["created_at"]),
            updated_at=in_utc(row["updated_at"]),
            expires_at=in_utc(expires_at) if expires_at else None,
            ttl_minutes=row.get("ttl_minutes"),
            user=None,
        )

    def _threads(self) -> Condition:
        return self._chosen("thread_id", self.selection.thread_ids, self.selection.id_prefixes)

    def _items(self) -> Condition:
        namespaces = self.selection.namespaces
        return self._chosen("prefix", namespaces, [f"{namespace}." for namespace in namespaces])

    def _chosen(self, column: str, names: Collection[str], prefixes: Collection[str]) -> Condition:
        if not any(self.selection):
            return _EVERYTHING
        tests = [f"{column} IN ({', '.join('?' * len(names))})"] if names else []
        tests += [f"substr({column}, 1, {len(prefix)}) = ?" for prefix in prefixes]
        return Condition(" OR ".join(tests), [*names, *prefixes]) if tests else _NOTHING


def _serde_of(graph: Any) -> SerializerProtocol:
    """What wrote the graph's checkpoints, as far as that can be told."""
    own = graph.checkpointer
    serde = own.serde if isinstance(own, BaseCheckpointSaver) else JsonPlusSerializer()
    if os.environ.get("LANGGRAPH_AES_KEY") and not isinstance(serde, EncryptedSerializer):
        return EncryptedSerializer.from_pycryptodome_aes(serde)
    return serde


def _root_checkpoint(
    saver: BaseCheckpointSaver[Any], thread_id: str, checkpoint_id: str | None
) -> CheckpointTuple:
    """Without an id, the newest."""
    place = {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": checkpoint_id}
    if (checkpoint := saver.get_tuple({"configurable": place})) is None:
        raise ThreadNotConvertible("It has no checkpoint of a root graph.")
    return checkpoint


def in_utc(time: datetime | str) -> datetime:
    """SQLite's times are text, and name no zone."""
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
