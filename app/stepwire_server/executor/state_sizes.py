"""Follows how large a thread's states are from their records, without putting any together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from stepwire import RecentStates, Record
from stepwire.hosting import decode_link


@dataclass(slots=True)
class _Size:
    """Of a checkpoint's encoded state, with the writes of its step."""

    values: dict[str, int]
    total: int
    writes: dict[str, int] = field(default_factory=dict)


class StateSizes:
    def __init__(self, recent: RecentStates) -> None:
        self._recent = recent
        self._sizes: dict[str, _Size] = {}
        """By the checkpoint's id."""

    def add_loaded(self, records: Sequence[Record]) -> None:
        """Only the newest is remembered, since that is where a graph goes on from."""
        passed = []
        for _, checkpoint_id, _, data in sorted(record for record in records if not record.task_id):
            if state := self._recent.get(checkpoint_id):
                values = {name: len(value) for name, value in state.items()}
                self._sizes[checkpoint_id] = _Size(values, sum(values.values()))
            else:
                self._add_checkpoint(checkpoint_id, data)
            passed.append(checkpoint_id)
        for checkpoint_id in passed[:-1]:
            self._sizes.pop(checkpoint_id, None)

    def add_saved(self, records: Iterable[Record]) -> int:
        """Returns the size of the largest state that they make."""
        largest = 0
        for _, checkpoint_id, task_id, data in records:
            if not task_id:
                self._sizes.pop(self._add_checkpoint(checkpoint_id, data), None)
            if size := self._sizes.get(checkpoint_id):
                if task_id:
                    size.total += len(data) - size.writes.get(task_id, 0)
                    size.writes[task_id] = len(data)
                largest = max(largest, size.total)
        return largest

    def _add_checkpoint(self, checkpoint_id: str, data: bytes) -> str:
        """Returns its parent's id."""
        link = decode_link(checkpoint_id, data)
        parent_id = link.checkpoint.parent_id or ""
        values = {} if link.base == checkpoint_id else self._values_at(parent_id).copy()
        for name, change in link.changes.items():
            if change is None:
                values.pop(name, None)
            elif isinstance(change, bytes):
                values[name] = len(change)
            else:
                source, splices = change
                if source == name:
                    before = values.get(name, 0)
                else:  # A subgraph's copy of a value of the graph above.
                    assert link.lender
                    _, lent_at, lent = link.lender
                    before = self._values_at(lent_at).get(lent, 0)
                values[name] = before + sum(len(new) - (end - start) for start, end, new in splices)
        self._sizes[checkpoint_id] = _Size(values, sum(values.values()))
        return parent_id

    def _values_at(self, checkpoint_id: str) -> dict[str, int]:
        size = self._sizes.get(checkpoint_id)
        return size.values if size else {}
