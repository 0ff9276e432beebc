"""A unit of work on threads and their runs.

A transaction locks the threads that it needs and reads them in one statement. Rules then change
them as plain objects, and each kind of row is written in one statement more. So its cost hardly
grows with the number of runs in it, and the database settles every race.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

import sqlalchemy as sa

from stepwire import Record
from stepwire_server.storage import tables
from stepwire_server.storage.labels import label_digests
from stepwire_server.storage.records import latest_checkpoint, pack_records
from stepwire_server.storage.rows import OPEN, Run, Thread
from stepwire_server.storage.statements import (
    RUN_CHANGES,
    SELECT_RUNS,
    THREAD_CHANGES,
    statements,
)
from stepwire_server.storage.tables import runs

Row: TypeAlias = dict[str, Any]

_OWNED_BY_THREADS = (tables.records, tables.events, tables.documents, tables.labels, runs)


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.ready: list[Run] = []
        """Runs that have come to hold their thread, and need someone to execute them."""
        self.changed_runs: dict[str, Run] = {}
        self.changed_threads: dict[int, Thread] = {}
        self.deleted_runs: list[str] = []
        """Open runs whose thread was deleted."""
        self.runs_with_events: set[str] = set()
        self.after_commit: list[Callable[[], object]] = []
        self._sql = statements(connection.dialect.name)
        self._threads: dict[int | str, Thread] = {}
        self._runs: dict[str, Run] = {}
        self._new: dict[int | str, Thread | Run] = {}
        self._dirty: dict[int | str, Thread | Run] = {}
        self._inserts: dict[sa.Insert, list[Row]] = {}
        self._labels: dict[int, set[int]] = {}
        self._pending: int | None = None

    def load(self, threads: Collection[int | str], run_ids: Collection[str]) -> None:
        """Lock threads, by key or by address, and then read runs that belong to them."""
        array = self._sql.array
        if threads:
            wanted = {
                "keys": array([key for key in threads if isinstance(key, int)]),
                "addresses": array([key for key in threads if isinstance(key, str)]),
            }
            for row in self.connection.execute(self._sql.lock_threads, wanted):
                thread = Thread(**row._asdict())
                self._threads[thread.key] = self._threads[thread.address] = thread
        if run_ids:
            self._read_runs(self._sql.select_runs, {"ids": array(run_ids)})

    def thread(self, key_or_address: int | str) -> Thread | None:
        return self._threads.get(key_or_address)

    def run(self, run_id: str) -> Run | None:
        return self._runs.get(run_id)

    def open_runs(self, thread: Thread, limit: int | None = None) -> list[Run]:
        """The thread's runs that have not ended, oldest first."""
        if not thread.holder and not thread.queued:
            return []
        wanted = (runs.c.thread_key == thread.key) & runs.c.status.in_(OPEN)
        return self._read_runs(SELECT_RUNS.where(wanted).order_by(runs.c.number).limit(limit))

    def run_with_key(self, owner: str, idempotency_key: str) -> Run | None:
        wanted = (runs.c.idempotency_key == idempotency_key) & (runs.c.owner == owner)
        return next(iter(self._read_runs(SELECT_RUNS.where(wanted))), None)

    def has_written(self, run: Run) -> bool:
        """Whether the thread's holder has changed its state."""
        self.flush()
        return latest_checkpoint(self.connection, run) is not None

    def graph_of(self, run_id: str) -> str:
        return self._read_runs(SELECT_RUNS.where(runs.c.id == run_id))[0].graph

    def pending_runs(self) -> int:
        """How many runs wait, on all threads."""
        if self._pending is None:
            self.flush()
            count = sa.select(sa.func.count()).where(runs.c.status == "pending")
            self._pending = self.connection.scalar(count) or 0
        return self._pending

    def add_thread(self, thread: Thread) -> None:
        self._threads[thread.key] = self._threads[thread.address] = self._new[thread.key] = thread
        self.changed_threads[thread.key] = thread

    def add_run(self, run: Run) -> None:
        self._runs[run.id] = self._new[run.id] = self.changed_runs[run.id] = run
        if self._pending is not None:
            self._pending += 1

    def touch(self, *rows: Thread | Run) -> None:
        """Have what was changed in these objects written."""
        for row in rows:
            if isinstance(row, Thread):
                self._dirty[row.key] = self.changed_threads[row.key] = row
            else:
                self._dirty[row.id] = self.changed_runs[row.id] = row

    def relabel(self, thread: Thread, metadata: Mapping[str, Any]) -> None:
        if thread.key not in self._new and thread.key not in self._labels:
            labels = tables.labels
            self.connection.execute(labels.delete().where(labels.c.thread_key == thread.key))
        self._labels[thread.key] = label_digests(metadata)

    def add_records(self, thread: Thread, records: Iterable[Record], batch: int = 0) -> None:
        """`batch` numbers the calls within the thread's turn."""
        place = {"thread_key": thread.key, "turn": thread.turn, "batch": batch}
        self._insert(self._sql.insert_records, (row | place for row in pack_records(records)))

    def add_events(self, run: Run, chunks: list[Row], documents: list[Row]) -> None:
        if chunks:
            self.runs_with_events.add(run.id)
        self._insert(self._sql.insert_events, chunks)
        self._insert(self._sql.insert_document, documents)

    def delete_records(self, thread: Thread, since_turn: int) -> None:
        self.flush()
        records = tables.records
        wanted = (records.c.thread_key == thread.key) & (records.c.turn >= since_turn)
        self.connection.execute(records.delete().where(wanted))

    def delete_thread(self, thread: Thread) -> None:
        """Delete it with all that it owns."""
        self.deleted_runs += [run.id for run in self.open_runs(thread)]
        self.flush()
        for table in _OWNED_BY_THREADS:
            self.connection.execute(table.delete().where(table.c.thread_key == thread.key))
        self.connection.execute(tables.threads.delete().where(tables.threads.c.key == thread.key))
        del self._threads[thread.key], self._threads[thread.address]
        self.changed_threads[thread.key] = thread

    def flush(self) -> None:
        sql = self._sql
        for key, row in self._new.items():
            self._dirty.pop(key, None)
            self._insert(
                sql.insert_thread if isinstance(row, Thread) else sql.insert_run, [vars(row)]
            )
        for key, digests in self._labels.items():
            self._insert(sql.insert_label, ({"thread_key": key, "digest": own} for own in digests))
        for statement, rows in self._inserts.items():
            if rows:
                self.connection.execute(statement, rows)
        for kind, update, columns in (
            (Thread, sql.update_thread, THREAD_CHANGES),
            (Run, sql.update_run, RUN_CHANGES),
        ):
            if changes := [
                {"row": key} | {name: getattr(row, name) for name in columns}
                for key, row in self._dirty.items()
                if isinstance(row, kind)
            ]:
                self.connection.execute(update, changes)
        self._new, self._dirty, self._labels, self._inserts = {}, {}, {}, {}

    def _insert(self, statement: sa.Insert, rows: Iterable[Row]) -> None:
        self._inserts.setdefault(statement, []).extend(rows)

    def _read_runs(self, query: sa.Select[Any], parameters: Row | None = None) -> list[Run]:
        self.flush()
        rows = self.connection.execute(query, parameters)
        return [self._runs.setdefault(row.id, Run(**row._asdict())) for row in rows]
