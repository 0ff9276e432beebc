"""Where this process's runs have left their threads, which spares the next reader a query."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stepwire import Record
from stepwire.hosting import SizedCache
from stepwire_server.model import Run, Thread
from stepwire_server.storage.state_json import NO_STATE_JSON, StateJson

_CAPACITY = 16 * 2**20
_ENTRY_OVERHEAD = 1280


class LatestCheckpoint(NamedTuple):
    state_json: StateJson
    records: Sequence[Record] | None
    """Those of the root graph's newest checkpoint, if they are known."""


class _Entry(NamedTuple):
    """An epoch alone can recur, once a failover or a restore has lost commits."""

    run_id: str
    ended_at: int | None
    epoch: int
    latest: LatestCheckpoint


_EMPTY = LatestCheckpoint(NO_STATE_JSON, ())


class LatestCheckpointCache:
    def __init__(self) -> None:
        self._entries: SizedCache[int, _Entry] = SizedCache(_CAPACITY)

    def put(self, ended: Run, epoch: int, latest: LatestCheckpoint) -> None:
        size = len(latest.state_json.text) + sum(
            len(record.data) for record in latest.records or ()
        )
        entry = _Entry(ended.id, ended.ended_at, epoch, latest)
        self._entries.put(ended.thread_key, entry, size + _ENTRY_OVERHEAD)

    def after(self, thread: Thread, epoch: int) -> LatestCheckpoint | None:
        """The thread's newest checkpoint at the end of that epoch, if it is known."""
        if epoch == 0:
            return _EMPTY
        entry = self._entries.get(thread.key)
        if entry and (entry.run_id, entry.epoch) == (thread.last_run, epoch):
            return entry.latest
        return None

    def forget(self, thread_key: int) -> None:
        self._entries.forget(thread_key)

    def state_json_left_by(self, run: Run) -> StateJson:
        entry = self._entries.get(run.thread_key)
        if entry and (entry.run_id, entry.ended_at) == (run.id, run.ended_at):
            return entry.latest.state_json
        return NO_STATE_JSON
