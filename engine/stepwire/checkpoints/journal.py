"""Writes one namespace's checkpoints, each as what changed since the last one stored.

Values are encoded when they are handed over, so a later edit in place can't reach a checkpoint.
Nothing goes to the saver before `flush`, and a checkpoint that is followed by another before
then is never stored: that is all there is to the `exit` durability.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import repeat
from threading import Lock
from typing import Any

from stepwire.annotations import field_defaults, is_dataclass_or_model
from stepwire.checkpoints.format import (
    ADOPTED,
    BORROWED,
    BY_CONTENT,
    IS_NODE,
    PENDING_INPUT,
    PROVENANCE,
    WORTH_A_DELTA,
    Packed,
    State,
    as_delta,
    encode_adopted,
    encode_link,
    encode_outcome,
    encode_pending_input,
    encode_provenance,
    encode_value,
    encode_writes,
    largest,
)
from stepwire.checkpoints.model import Checkpoint, Outcome, PendingInput, Provenance
from stepwire.checkpoints.reader import StoredCheckpoint, ThreadReader
from stepwire.checkpoints.saver import Record
from stepwire.constants import MISSING, SENDS, Write
from stepwire.control import Send

# The whole state is stored again once its chain outweighs it. Reading then costs a few times the
# state's size, and the copies add a bounded share to what is stored.
_CHAIN_RATIO = 3
_CHAIN_ALLOWANCE = 8192
_RECORD_OVERHEAD = 64


class Journal:
    def __init__(
        self,
        thread: ThreadReader,
        ns: str,
        start: StoredCheckpoint | None,
        untracked: Collection[str] = (),
    ) -> None:
        self.ns = ns
        self._thread = thread
        self._untracked = untracked
        self._state: State = dict(start.state) if start else {}
        self._stored_id = start.checkpoint.id if start else None
        self._base, self._weight = (start.link.base, start.link.weight) if start else ("", 0)
        self._weight_limit = _CHAIN_ALLOWANCE
        self._lender = start.link.lender if start else None
        self._started_at = self._current_id = start.checkpoint.id if start else ""
        self._unsaved: Checkpoint | None = None
        self._replaced: dict[str, bytes | None] = {}
        """What the values that have changed were at the last checkpoint stored."""
        self._records: list[Record] = []
        """Of the current checkpoint's step. They are dropped if the journal moves on."""
        self._deferred: list[Record] = []
        self._receipts: deque[Future[Any]] = deque()
        self._failure: Exception | None = None
        self._lock = Lock()

    def set_provenance(self, provenance: Provenance) -> None:
        """Say who makes the checkpoints from here on."""
        self._stage(PROVENANCE, encode_provenance(provenance))

    def mark_as_node(self) -> None:
        self._stage(IS_NODE, b"")

    def borrow_from(self, above: Journal) -> None:
        """Let a new subgraph store its copy of a large value of the graph above as a delta."""
        if not above._unsaved and (name := largest(above._state)):
            self._lender = [above.ns, above._current_id, name]
            self._state[BORROWED] = above._state[name]

    def descend_from(self, parent_id: str | None) -> None:
        """Let a new journal's first checkpoint have a parent whose state is not at hand."""
        self._stored_id = parent_id

    def checkpoint(self, point: Checkpoint, values: Mapping[str, Any], sends: list[Send]) -> None:
        """Move on to `point`, given the values that changed. If one can't be stored, stay put."""
        encoded = []
        for name, value in values.items():
            data = None if value is MISSING else encode_value(name, value, self._state.get(name))
            encoded.append((name, data))
        for name, data in encoded:
            self._stage(name, data)
        if sends or SENDS in self._state:
            writes = self._tracked(zip(repeat(SENDS), sends))
            self._stage(SENDS, encode_writes(writes, self._state) if sends else None)
        self.move_to(point)

    def move_to(self, point: Checkpoint) -> None:
        point.parent_id = self._stored_id
        self._unsaved = point
        self._current_id = point.id
        self._records.clear()

    def outcome(self, slot: str, outcome: Outcome) -> Record:
        if self._untracked:
            outcome = replace(outcome, writes=list(self._tracked(outcome.writes)))
        return Record(self.ns, self._current_id, slot, encode_outcome(outcome, self._state))

    def pending_input(self, pending: PendingInput) -> Record:
        tracked = PendingInput(list(self._tracked(pending.writes)), pending.answers, pending.pause)
        return Record(
            self.ns, self._current_id, PENDING_INPUT, encode_pending_input(tracked, self._state)
        )

    def add(self, *records: Record) -> None:
        with self._lock:
            self._records += records

    def defer(self, record: Record) -> None:
        """Have the next flush store a record, even if the journal moves on first."""
        self._deferred.append(record)

    def take(self) -> list[Record]:
        """Everything that is not yet stored, for the caller to store."""
        records, self._deferred = self._deferred, []
        if self._unsaved:
            records.insert(0, self._link(self._unsaved))
            self._unsaved = None
        if self._records:
            records += self._records
            self._records = []
        return records

    def defer_all(self) -> None:
        """`defer` every record that is not yet stored."""
        self._deferred = self.take()

    def flush(self, *records: Record) -> None:
        """Hand all that is new to the saver, as one write. Safe from any thread.

        A failure is kept for `wait_saved` to raise. Nothing is saved after it, since that would
        build on what was lost.
        """
        if self._unsaved or self._records or self._deferred or self._lock.locked():
            with self._lock:
                self._save((*self.take(), *records))
        else:  # A step's outcomes need no order, and a wide fan-out would queue for the lock.
            self._save(records)

    def _save(self, batch: Sequence[Record]) -> None:
        if not batch or self._failure:
            return
        try:
            receipt = self._thread.saver.save(self._thread.thread_id, batch)
        except Exception as error:
            self._failure = error
        else:
            if receipt is not None:
                self._receipts.append(receipt)

    @property
    def is_new(self) -> bool:
        """Whether it continues no stored checkpoint, and has stored none."""
        return self._stored_id is None

    @property
    def is_saved(self) -> bool:
        """Whether the saver has been seen to store all that was flushed."""
        return not self._receipts and self._failure is None

    async def wait_saved(self, but_last: int = 0) -> None:
        """Wait until what was flushed is stored, and raise if it couldn't be."""
        while len(self._receipts) > (0 if self._failure else but_last):
            try:
                await self._thread.scheduler.resolve(self._receipts[0])
            except Exception as error:
                self._failure = self._failure or error
            if self._receipts:  # Unless they were handed over meanwhile.
                self._receipts.popleft()
        if self._failure:
            raise self._failure

    def hand_over(self) -> Iterable[Future[Any]]:
        """Flush, and leave the waiting to the run that takes the thread."""
        self.flush()
        receipts, self._receipts = self._receipts, deque()
        return receipts

    def remember(self) -> None:
        """Leave the final state where the thread's next run finds it without a replay."""
        if self._current_id and not self._replaced:
            self._thread.recent.put(self._current_id, self._state, self._started_at)

    def _stage(self, name: str, data: bytes | None) -> None:
        old = self._state.get(name)
        if data == old:
            return
        self._replaced.setdefault(name, old)
        if data is None:
            del self._state[name]
        else:
            self._state[name] = data

    def _link(self, point: Checkpoint) -> Record:
        self._stage(BY_CONTENT, None if point.counts_all_calls else b"")
        if point.adopted or ADOPTED in self._state:
            self._stage(ADOPTED, encode_adopted(point.adopted) if point.adopted else None)
        replaced = self._replaced
        if self._weight > self._weight_limit:  # The state may have grown since it was measured.
            size = sum(map(len, self._state.values()))
            self._weight_limit = _CHAIN_RATIO * size + _CHAIN_ALLOWANCE
        if not self._base or self._weight > self._weight_limit:
            self._base, self._weight = point.id, 0
            replaced = {name: None for name in self._state if name != BORROWED}
        changes: dict[str, Packed | None] = {}
        for name, old in replaced.items():
            new = self._state.get(name)
            if new is None or len(new) < WORTH_A_DELTA:
                if new != old:
                    changes[name] = new
            elif old is not None and len(old) >= WORTH_A_DELTA // 2:
                changes[name] = as_delta(name, old, new)
            elif self._lender:
                changes[name] = as_delta(BORROWED, self._state[BORROWED], new)
            else:
                changes[name] = new
        data = encode_link(point, self._base, self._weight, self._lender, changes)
        self._weight += _RECORD_OVERHEAD + len(data)
        self._stored_id, self._replaced = point.id, {}
        return Record(self.ns, point.id, "", data)

    def _tracked(self, writes: Iterable[Write]) -> Iterator[Write]:
        untracked = self._untracked
        for name, value in writes:
            if name == SENDS and untracked:
                yield name, Send(value.node, _without(value.arg, untracked), timeout=value.timeout)
            elif name not in untracked:
                yield name, value


def _without(state: Any, keys: Collection[str]) -> Any:
    """A state that a `Send` passes on, less these keys. An object's fields get their defaults."""
    if isinstance(state, dict):
        return {key: item for key, item in state.items() if key not in keys}
    if not is_dataclass_or_model(type(state)):
        return state
    stored, defaults = copy(state), field_defaults(type(state))
    for key in filter(partial(hasattr, state), keys):
        object.__setattr__(stored, key, defaults[key].make() if key in defaults else None)
    return stored
