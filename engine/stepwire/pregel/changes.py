"""Fits what a thread has stored to its graph as that is today.

The invariant: work that a thread was waiting for is either done, or named in a `GraphChangedError`.
A thread waits through a trigger that was written, a `Send`, a half-filled join, a deferred node, a
task that paused, and the same in the writes of tasks that finished beside it.

Take a thread that stored `join:quote+approve:ship`, with `quote` arrived. If the sources are now
listed the other way round, it is the same join, and its progress moves to the new name. If `ship`
is now `ship_order`, the join is lost. The thread can still be read and edited, but not resumed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from stepwire.checkpoints.model import Outcome
from stepwire.checkpoints.reader import StoredCheckpoint
from stepwire.constants import RETURN, SENDS, Write
from stepwire.errors import GraphChangedError
from stepwire.pregel.channel_set import ChannelSet
from stepwire.pregel.tasks import node_in
from stepwire.spec.triggers import is_trigger, sources_of, target_of


class Changes:
    """Restores one checkpoint into `channels`, and notes what the graph has lost since."""

    def __init__(self, channels: ChannelSet) -> None:
        self._channels = channels
        self._tables = channels.tables
        self._lost_nodes: set[str] = set()
        self._lost_barriers: set[str] = set()
        """Stored joins and deferred nodes' triggers. They stay stored until they are given up."""

    def restore(self, stored: StoredCheckpoint) -> None:
        channels, tables = self._channels, self._tables
        barriers = {name: stored.value(name) for name in stored.names() if is_trigger(name)}
        channels.restore(stored, leave_out=barriers)
        self._lost_nodes.update(
            send.node for send in channels.sends if send.node not in tables.nodes
        )
        for name in channels.unseen.difference(tables.triggered, barriers):
            self._lost_nodes.add(target_of(name))
        for name, progress in barriers.items():
            self._restore_barrier(name, progress)

    def writes(self, stored: Iterable[Write]) -> list[Write]:
        """Stored writes, as today's graph can take them. One to a key that is gone is dropped."""
        writes = []
        for name, value in stored:
            if name == SENDS and value.node not in self._tables.nodes:
                self._lost_nodes.add(value.node)
            elif today := name if name in (SENDS, RETURN) else self._name_today(name):
                writes.append((today, value))
            elif is_trigger(name):
                self._lost_nodes.add(target_of(name))
        return writes

    def outcomes(self, stored: dict[str, Outcome]) -> dict[str, Outcome]:
        for slot, outcome in stored.items():
            outcome.writes = self.writes(outcome.writes)
            node = node_in(slot) if outcome.status == "paused" else ""
            if node and node not in self._tables.nodes:
                self._lost_nodes.add(node)
        return stored

    def check(self) -> None:
        """Raise if the thread can't go on without skipping work."""
        if not (self._lost_nodes or self._channels.unseen or self._channels.sends):
            self.give_up()  # The run that left these has ended, and nothing waits for them.
        lost = [*map(repr, sorted(self._lost_nodes)), *map(_described, sorted(self._lost_barriers))]
        if lost:
            raise GraphChangedError(
                f"The thread is waiting to run {', '.join(dict.fromkeys(lost))}, which the graph "
                "no longer has or no longer reaches that way. Restore it, or move the thread on "
                "with update_state or new input."
            )

    def give_up(self, joined_by: Collection[str] | None = None) -> None:
        """Forget the lost barriers: all, or the joins that wait for one of these nodes."""
        for name in list(self._lost_barriers):
            if joined_by is None or not set(sources_of(name)).isdisjoint(joined_by):
                self._lost_barriers.remove(name)
                self._channels.forget(name)

    def _restore_barrier(self, name: str, progress: list[Any]) -> None:
        """A join stores who has arrived. A deferred one adds whether it has been released."""
        channels, today = self._channels, self._name_today(name)
        was_due = name in channels.unseen
        if today is None:
            self._lost_barriers.add(name)
            return
        channels.forget(name)
        arrived = progress[0] if isinstance(progress[0], list) else progress
        channels.write([(today, source) for source in arrived], ends_step=False)
        if was_due:
            channels.finish({}, [today])

    def _name_today(self, name: str) -> str | None:
        tables = self._tables
        if name in tables.channels or name in tables.signals:
            return name
        identity = sources_of(name), target_of(name)
        alike = (join for join in tables.joins if (sources_of(join), target_of(join)) == identity)
        return next(alike, None) if is_trigger(name) else None


def _described(barrier: str) -> str:
    sources, target = sources_of(barrier), repr(target_of(barrier))
    return f"{target} after {sources}" if sources else target
