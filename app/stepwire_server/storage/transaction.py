"""A unit of work on threads and their runs.

A transaction loads the threads that it needs, rules change them as plain objects, and all rows are
then sent together. So its cost hardly grows with the number of runs in it.

The database settles every race. Each change to a thread or to one of its open runs raises the
thread's version, and a transaction writes only if the threads it loaded still have the same ones.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from stepwire import Record, Span
from stepwire_server.model import ItemChange, ItemName, Run, Thread, ThreadTtl, now
from stepwire_server.storage import statements, tables
from stepwire_server.storage.encryption import WriterEncryption, private_columns
from stepwire_server.storage.item_vectors import ItemVectors
from stepwire_server.storage.keys import cipher_for_writing
from stepwire_server.storage.labels import label_digests
from stepwire_server.storage.records import (
    in_batches,
    latest_checkpoint,
    load_records,
    pack_records,
)
from stepwire_server.storage.rows import SELECT_RUNS, run_from, thread_from
from stepwire_server.storage.tables import runs
from stepwire_server.storage.thread_cache import ThreadCache
from stepwire_server.storage.writer import Insert, Lookup, Row, Update, Writer, Writes

_OWNED_BY_THREADS = (
    tables.records,
    tables.events,
    tables.documents,
    tables.labels,
    tables.thread_ttls,
    runs,
)
_ENCRYPTION = WriterEncryption(tables.metadata.sorted_tables)
_LARGE_METADATA = 2048
_values_of = attrgetter(*private_columns(tables.threads))


class Transaction:
    """With `cache`, it locks nothing until it writes, and may then raise `VersionConflict`.

    Without, it locks its threads as it loads them.
    """

    def __init__(self, writer: Writer, cache: ThreadCache | None = None) -> None:
        self.changed_runs: dict[str, Run] = {}
        self.changed_threads: dict[int, Thread] = {}
        self.deleted_runs: list[str] = []
        """Open runs whose thread was deleted."""
        self.runs_with_events: set[str] = set()
        self.after_commit: list[Callable[[], object]] = []
        self._writer = writer
        self._cipher = cipher_for_writing(writer.connection)
        self._cache = cache
        self._threads: dict[int | str, Thread] = {}
        self._read_threads: dict[int, Thread] = {}
        self._large_values: dict[int, object] = {}
        """What is stored of each thread with much metadata. It is written again only if changed."""
        self._runs: dict[str, Run] = {}
        self._keyed_runs: dict[tuple[str, str | None], Run] = {}
        self._ready: list[Run] = []
        self._unsent = Writes()
        self._new: set[int | str] = set()
        self._dirty_threads: dict[int, Thread] = {}
        self._dirty_runs: dict[str, Run] = {}
        self._items: dict[tuple[str, str, str], tuple[Row, Row]] = {}
        self._last_put_at = 0
        self._have_new_options: set[str] = set()

    def load(
        self,
        threads: Collection[int | str],
        run_ids: Collection[str] = (),
        idempotency_keys: Collection[str] = (),
    ) -> None:
        """Threads by key or by address, runs that belong to them, and runs that used a key."""
        look_up = self._look_up
        if self._cache is None:
            self._writer.begin()
        if unknown := [name for name in threads if not self._recall(name)]:
            keys = [name for name in unknown if isinstance(name, int)]
            addresses = [name for name in unknown if isinstance(name, str)]
            how = statements.LOOK_UP_THREADS if self._cache else statements.LOCK_THREADS
            for thread in map(thread_from, look_up(how, keys, addresses)):
                self._admit(self._read_threads.setdefault(thread.key, thread))
        # After the threads, so that their versions vouch for the runs.
        if unread := [run_id for run_id in run_ids if run_id not in self._runs]:
            self._admit_runs(look_up(statements.LOOK_UP_RUNS, unread))
        if idempotency_keys:
            found = map(run_from, look_up(statements.LOOK_UP_KEYED_RUNS, idempotency_keys))
            self._keyed_runs = {(run.owner, run.idempotency_key): run for run in found}

    def thread(self, key_or_address: int | str) -> Thread | None:
        return self._threads.get(key_or_address)

    def run(self, run_id: str) -> Run | None:
        return self._runs.get(run_id)

    def run_with_key(self, owner: str, idempotency_key: str) -> Run | None:
        return self._keyed_runs.get((owner, idempotency_key))

    def open_runs(self, thread: Thread) -> list[Run]:
        """The thread's runs that have not ended, oldest first."""
        if not thread.holder and not thread.queued:
            return []
        wanted = {"key": thread.key, "limit": thread.queued + bool(thread.holder)}
        return self._admit_runs(self.connection().execute(statements.OPEN_RUNS, wanted))[::-1]

    def first_queued(self, thread: Thread) -> Run:
        rows = self.connection().execute(statements.FIRST_PENDING, {"key": thread.key})
        return self._admit_runs(rows)[0]

    def has_written(self, run: Run) -> bool:
        """Whether the thread's holder has changed its state."""
        return run.first_epoch is not None and latest_checkpoint(self.connection(), run) is not None

    def has_checkpoint(self, thread: Thread, ns: str, checkpoint_id: str | None) -> bool:
        """That one, or else any in the namespace."""
        span = Span(ns, checkpoint_id, checkpoint_id, limit=1)
        return bool(load_records(self.connection(), thread.key, span))

    def graph_of(self, run_id: str) -> str:
        rows = self.connection().execute(SELECT_RUNS.where(runs.c.id == run_id))
        return self._admit_runs(rows)[0].graph

    def count_runs_by_owner(self) -> tuple[Counter[str], Counter[str]]:
        """Those that are pending, and all that are open, on all threads."""
        pending = Counter(run.owner for run in self._dirty_runs.values() if run.id in self._new)
        running: Counter[str] = Counter()
        for owner, status, number in self._writer.connection.execute(statements.COUNT_OPEN):
            (pending if status == "pending" else running)[owner] += number
        return pending, pending + running

    def add_thread(self, thread: Thread) -> None:
        self._threads[thread.key] = self._threads[thread.address] = thread
        self._new.add(thread.key)
        self.touch(thread)

    def add_run(self, run: Run) -> None:
        self._runs[run.id] = self._keyed_runs[run.owner, run.idempotency_key] = run
        self._new.add(run.id)
        self.touch(self._threads[run.thread_key], run)

    def touch(self, thread: Thread, run: Run | None = None) -> None:
        """Have what was changed in the thread written, and in one of its runs."""
        self._dirty_threads[thread.key] = self.changed_threads[thread.key] = thread
        if run:
            self._dirty_runs[run.id] = self.changed_runs[run.id] = run

    def replace_options(self, thread: Thread, run: Run, options: bytes) -> None:
        run.options = options
        self._have_new_options.add(run.id)
        self._dirty_runs[run.id] = run
        self.touch(thread)

    def mark_ready(self, run: Run) -> None:
        """It has come to hold its thread, and needs someone to execute it."""
        self._ready.append(run)

    def ready_runs(self) -> Iterator[tuple[Thread, Run]]:
        """Those that still hold their threads, and any that become ready meanwhile."""
        for run in self._ready:
            if (thread := self._threads.get(run.thread_key)) and thread.holder == run.id:
                yield thread, run

    def relabel(self, thread: Thread, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        """Have the thread found by its new metadata."""
        before, after, labels = label_digests(old), label_digests(new), tables.labels
        if gone := before - after:
            wanted = (labels.c.thread_key == thread.key) & labels.c.digest.in_(gone)
            self.connection().execute(labels.delete().where(wanted))
        added = ({"thread_key": thread.key, "digest": digest} for digest in after - before)
        self._unsent.add(statements.INSERT_LABELS, added)

    def add_records(self, thread: Thread, records: Iterable[Record], batch: int = 0) -> None:
        """`batch` numbers the calls within the thread's epoch."""
        key = {"thread_key": thread.key, "epoch": thread.epoch, "batch": batch}
        self._unsent.add(statements.INSERT_RECORDS, (row | key for row in pack_records(records)))

    def prune_records(self, thread: Thread, kept: Iterable[Record]) -> None:
        """Replace all its records. The epoch stays, so a resume can name the pause that it saw."""
        self.delete_records(thread, since_epoch=0)
        self.add_records(thread, kept)
        mark = {"thread_key": thread.key, "pruned_epoch": thread.epoch}
        self._unsent.add(statements.MARK_PRUNED, [mark])
        self.touch(thread)

    def replace_records(self, thread: Thread, by_epoch: Mapping[int, Iterable[Record]]) -> None:
        """Replace all its records. No attempt may still write in one of these epochs."""
        self.delete_records(thread, since_epoch=0)
        for epoch, records in by_epoch.items():
            for number, batch in enumerate(in_batches(records)):
                key = {"thread_key": thread.key, "epoch": epoch, "batch": number}
                rows = (row | key for row in pack_records(batch))
                self._unsent.add(statements.INSERT_RECORDS, rows)
        self.touch(thread)

    def set_ttl(self, thread: Thread, ttl: ThreadTtl) -> None:
        self.connection()  # This sends any earlier one, since a statement can't write a row twice.
        row = {"thread_key": thread.key, "ttl": ttl.microseconds, "strategy": ttl.strategy}
        self._unsent.add(statements.SET_THREAD_TTLS, [row])

    def add_events(self, run: Run, events: list[Row], states: list[Row]) -> None:
        if events:
            self.runs_with_events.add(run.id)
        self._unsent.add(statements.INSERT_EVENTS, events)
        self._unsent.add(statements.INSERT_DOCUMENTS, states)

    def change_items(self, owner: str, changes: Iterable[ItemChange], vectors: ItemVectors) -> None:
        """Put items into an owner's store, and delete others."""
        deleted = []
        for path, key, value, ttl, fields, embedding in changes:
            row: Row = {"owner": owner, "namespace": path, "key": key}
            if value is None:
                deleted.append(row)
                continue
            # A microsecond apart, so that they are found in the order in which they were put.
            self._last_put_at = at = max(now(), self._last_put_at + 1)
            row["updated_at"] = at
            details = {"ttl": ttl, "expires_at": ttl and at + ttl, "fields": fields}
            self._items[owner, path, key] = (
                row | {"value": value, "created_at": at},
                row | details | vectors.columns(embedding),
            )
        if deleted:
            self.connection().execute(statements.DELETE_ITEMS, deleted)
            self.connection().execute(statements.DELETE_ITEM_DETAILS, deleted)

    def refresh_items(self, owner: str, names: Iterable[ItemName]) -> None:
        """Count their times to live from now. One that has expired stays so."""
        given = {"old_owner": owner, "now": now()}
        rows = [given | {"old_namespace": path, "old_key": key} for path, key in sorted(names)]
        self.connection().execute(statements.REFRESH_ITEMS, rows)

    def announce(self, notifications: Sequence[str]) -> None:
        """Notify those who listen to PostgreSQL, if the transaction commits."""
        self._unsent.notifications = notifications

    def try_writing(self) -> None:
        """Fail unless the database takes writes, even if there is nothing else to write."""
        labels = tables.labels
        self._unsent.add(statements.INSERT_LABELS, [{"thread_key": 0, "digest": 0}])
        self.connection().execute(labels.delete().where(labels.c.thread_key == 0))

    def delete_records(self, thread: Thread, since_epoch: int) -> None:
        records = tables.records
        wanted = (records.c.thread_key == thread.key) & (records.c.epoch >= since_epoch)
        self.connection().execute(records.delete().where(wanted))

    def delete_thread(self, thread: Thread) -> None:
        """Delete it with all that it owns."""
        self.deleted_runs += [run.id for run in self.open_runs(thread)]
        connection = self.connection()
        for table in _OWNED_BY_THREADS:
            connection.execute(table.delete().where(table.c.thread_key == thread.key))
        connection.execute(tables.threads.delete().where(tables.threads.c.key == thread.key))
        del self._threads[thread.key], self._threads[thread.address]
        self.changed_threads[thread.key] = thread

    def connection(self) -> sa.Connection:
        """For any other statement. It finds the threads locked, and all changes so far made."""
        connection = self._writer.begin()
        self.send()
        return connection

    def send(self) -> None:
        """Write what has not been written yet. Every transaction ends with this."""
        writes, self._unsent = self._unsent, Writes()
        for thread in self._dirty_threads.values():
            thread.version += 1
            writes.add(self._statement_for(thread), [vars(thread)])
        for run_id, run in self._dirty_runs.items():
            is_whole = run_id in self._have_new_options
            update = statements.UPDATE_RUNS_AND_OPTIONS if is_whole else statements.UPDATE_RUNS
            writes.add(statements.INSERT_RUNS if run_id in self._new else update, [vars(run)])
        # In one order, so that two servers don't deadlock over them.
        items = [self._items[name] for name in sorted(self._items)]
        writes.add(statements.PUT_ITEMS, (item for item, _ in items))
        writes.add(statements.PUT_ITEM_DETAILS, (details for _, details in items))
        self._new, self._dirty_threads, self._dirty_runs, self._items = set(), {}, {}, {}
        if writes:
            self._writer.send(_ENCRYPTION.encrypt(self._cipher, writes) if self._cipher else writes)

    def remember(self, cache: ThreadCache) -> None:
        """Once it is committed."""
        for key, thread in (self._read_threads | self.changed_threads).items():
            if key in self._threads:
                cache.put(thread, self._runs.get(thread.holder or ""))
            else:
                cache.forget(thread.address)

    def _look_up(self, how: Lookup, *values: Collection[Any]) -> Iterable[Sequence[Any]]:
        rows, cipher = self._writer.look_up(how, *values), self._cipher
        return [_ENCRYPTION.decrypt(cipher, how, row) for row in rows] if cipher else rows

    def _statement_for(self, thread: Thread) -> Insert | Update:
        if thread.key in self._new:
            return statements.INSERT_THREADS
        if stored := self._large_values.get(thread.key):
            if stored == _values_of(thread):
                return statements.UPDATE_THREADS_BUT_VALUES
            del self._large_values[thread.key]
        return statements.UPDATE_THREADS

    def _recall(self, key_or_address: int | str) -> bool:
        entry = self._cache.get(key_or_address) if self._cache else None
        if entry:
            self._admit(*entry)
        return entry is not None

    def _admit(self, thread: Thread, holder: Run | None = None) -> None:
        """A thread may be asked for both by key and by address, and the first copy counts."""
        if thread.key in self._threads:
            return
        self._threads[thread.key] = self._threads[thread.address] = thread
        if len(thread.metadata) >= _LARGE_METADATA:
            self._large_values[thread.key] = _values_of(thread)
        if holder:
            self._runs[holder.id] = holder
        if self._cache:
            self._unsent.versions[thread.key] = thread.version

    def _admit_runs(self, rows: Iterable[Sequence[Any]]) -> list[Run]:
        return [self._runs.setdefault(run.id, run) for run in map(run_from, rows)]
