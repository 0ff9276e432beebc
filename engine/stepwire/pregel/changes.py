"""Fits what a thread has stored to its graph as that is today.

The invariant: work that a thread was waiting for is either done, or named in a `GraphChangedError`.
A thread waits through a trigger that was written, a `Send`, a half-filled join, a deferred node, a
task that paused, and the same in the writes of tasks that finished beside it.

Take a thread that stored `join:quote+approve:ship`, with `quote` arrived. If the sources are now
listed the other way round, it is the same join, and its progress moves to the new name. If `ship`
is now `ship_order`, the join is lost. The thread can still be read and edited, but not resumed.
It goes on after new input, an edit as END, or an edit as `quote`, which arrives at the new join.
"""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import Any

from stepwire.checkpoints.model import Outcome
from stepwire.checkpoints.reader import StoredCheckpoint
from stepwire.constants import NS_SEPARATOR, RETURN, SENDS, Write
from stepwire.errors import GraphChangedError
from stepwire.pregel.channel_set import ChannelSet
from stepwire.pregel.options import lasting_ns
from stepwire.pregel.tasks import node_in
from stepwire.spec.graph import GraphSpec
from stepwire.spec.triggers import is_trigger, sources_of, target_of


class Changes:
    """Restores one checkpoint into `channels`, and notes what the graph has lost since."""

    def __init__(self, channels: ChannelSet) -> None:
        self._channels = channels
        self._tables = channels.tables
        self._lost_nodes: set[str] = set()
        self._lost_barriers: dict[str, list[Any]] = {}
        """Joins and deferred nodes' triggers, with who had arrived. They stay until given up."""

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
        point = stored.checkpoint
        if point.source == "loop" and not (point.unseen or channels.sends):
            self.give_up()  # The run that left these has ended, and nothing waits for them.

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
        lost = [*map(repr, sorted(self._lost_nodes)), *map(_described, sorted(self._lost_barriers))]
        if lost:
            raise GraphChangedError(
                f"The thread is waiting to run {', '.join(dict.fromkeys(lost))}, which the graph "
                "no longer has or no longer reaches that way. Restore it, or move the thread on "
                "with update_state or new input."
            )

    def give_up(self, redone: Set[str] | None = None) -> None:
        """Forget the lost barriers: all, or the joins whose every arrival an edit has redone."""
        for name, arrived in list(self._lost_barriers.items()):
            if redone is None or redone >= set(arrived):
                del self._lost_barriers[name]
                self._channels.forget(name)

    def _restore_barrier(self, name: str, progress: list[Any]) -> None:
        """A join stores who has arrived. A deferred one adds whether it has been released."""
        channels, today = self._channels, self._name_today(name)
        was_due = name in channels.unseen
        arrived = progress[0] if isinstance(progress[0], list) else progress
        if today is None:
            self._lost_barriers[name] = arrived
            return
        channels.forget(name)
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


def check_subgraph(root: GraphSpec, stored: StoredCheckpoint) -> None:
    """Check a paused subgraph before its resume is stored.

    One that is called from a function is known, and checked, only once the call is made.
    """
    if graph := root.at(stored.ns, surely=True):
        changes = Changes(ChannelSet(graph.tables))
        changes.restore(stored)
        changes.outcomes(stored.outcomes())
        changes.check()
        return
    above, _, last = stored.ns.rpartition(NS_SEPARATOR)
    if stored.is_node and root.at(above, surely=True) and not root.at(stored.ns):
        raise GraphChangedError(
            f"The thread is waiting inside the subgraph {lasting_ns(last)!r}, and that node is no "
            "longer a graph. Restore it, or move the thread on with update_state or new input."
        )


def _described(barrier: str) -> str:
    sources, target = sources_of(barrier), repr(target_of(barrier))
    return f"{target} after {sources}" if sources else target
