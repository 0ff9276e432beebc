"""Stores threads and items that come from another database, so that doing it again is safe.

An imported thread has two labels that are not in its metadata: its *origin*, which says which
thread of a source it is, and the *version* that it had there. They outlast runs, edits and pruning.

| The thread at that address                    | Standing   | So an import      |
|-----------------------------------------------|------------|-------------------|
| There is none                                 | `absent`   | adds it           |
| Has the origin and the version                | `current`  | has nothing to do |
| Has the origin, and is as the import left it  | `outdated` | replaces it       |
| Has the origin, and was changed on both sides | `diverged` | must leave it     |
| Has another origin, or none                   | `foreign`  | must leave it     |
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from random import randint
from typing import Literal, NamedTuple, TypeAlias

import sqlalchemy as sa

from stepwire import Record
from stepwire_server.json_text import loads
from stepwire_server.model import ItemChange, Thread
from stepwire_server.storage.labels import label_digests
from stepwire_server.storage.records import in_batches
from stepwire_server.storage.statements import DELETE_ITEM_DETAILS, DELETE_ITEMS
from stepwire_server.storage.tables import item_details, items, labels
from stepwire_server.storage.thread_queries import get_thread, get_thread_by_key
from stepwire_server.storage.transaction import Transaction
from stepwire_server.storage.writer import Writer

Standing: TypeAlias = Literal["absent", "current", "outdated", "diverged", "foreign"]

WANTED: tuple[Standing, ...] = ("absent", "outdated")

_ORIGIN, _VERSION = "stepwire:import:origin", "stepwire:import:version"
_AS_IMPORTED = 1
"""The `Thread.version` that one write leaves."""

_LABELS = sa.select(labels.c.digest).where(labels.c.thread_key == sa.bindparam("key"))
_LOCK_ITEM = (
    sa.select(items.c.updated_at, items.c.value)
    .where(*(column == sa.bindparam(column.name) for column in items.primary_key))
    .with_for_update()
)


class Provenance(NamedTuple):
    origin: str
    version: str


class ImportedItem(NamedTuple):
    owner: str
    change: ItemChange
    created_at: int
    updated_at: int
    expires_at: int | None


def standing_of(
    connection: sa.Connection, owner: str, thread_id: str, provenance: Provenance
) -> Standing:
    return _standing(connection, get_thread(connection, owner, thread_id), provenance)


def store_thread(
    writer: Writer, thread: Thread, records: Sequence[Record], provenance: Provenance
) -> Standing:
    """Returns the standing that it found under the thread's lock, and writes only if `WANTED`."""
    tx = Transaction(writer)
    tx.load([thread.address])
    earlier = tx.thread(thread.address)
    if (standing := _standing(tx.connection(), earlier, provenance)) not in WANTED:
        return standing
    # A replacement gets a later key, since a server may remember the earlier thread by its own.
    thread.key = _free_key(tx.connection(), (earlier or thread).key)
    if earlier:
        tx.delete_thread(earlier)
    tx.add_thread(thread)
    marks = {_ORIGIN: provenance.origin, _VERSION: provenance.version}
    tx.relabel(thread, {}, loads(thread.metadata) | marks)
    for number, batch in enumerate(in_batches(records)):
        tx.add_records(thread, batch, number)
    tx.send()
    return standing


def store_items(writer: Writer, imported: Iterable[ImportedItem]) -> int:
    """Of two items with one name, the one that was put last stays. Returns how many it wrote."""
    connection = writer.begin()
    return sum(_store_item(connection, item) for item in imported)


def _standing(connection: sa.Connection, thread: Thread | None, provenance: Provenance) -> Standing:
    if thread is None:
        return "absent"
    digests = set(connection.scalars(_LABELS, {"key": thread.key}))
    if not label_digests({_ORIGIN: provenance.origin}) <= digests:
        return "foreign"
    if label_digests({_VERSION: provenance.version}) <= digests:
        return "current"
    return "outdated" if thread.version == _AS_IMPORTED else "diverged"


def _free_key(connection: sa.Connection, key: int) -> int:
    """That one, or one soon after it. Any number of a source's threads may be of the same age."""
    reach = 1
    while get_thread_by_key(connection, key):
        key += randint(1, reach := reach * 4)
    return key


def _store_item(connection: sa.Connection, item: ImportedItem) -> bool:
    change = item.change
    name = {"owner": item.owner, "namespace": change.path, "key": change.key}
    if here := connection.execute(_LOCK_ITEM, name).first():
        # `SqliteStore` counts in seconds, so the same time may come with a later value.
        if here.updated_at > item.updated_at or tuple(here) == (item.updated_at, change.value):
            return False
        connection.execute(DELETE_ITEMS, name)
    connection.execute(DELETE_ITEM_DETAILS, name)
    row = name | {"updated_at": item.updated_at}
    connection.execute(items.insert(), row | {"created_at": item.created_at, "value": change.value})
    connection.execute(
        item_details.insert(), row | {"ttl": change.ttl, "expires_at": item.expires_at}
    )
    return True
