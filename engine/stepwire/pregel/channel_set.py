"""The channels of one run."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from stepwire.channels import Channel
from stepwire.checkpoints.reader import StoredCheckpoint
from stepwire.constants import MISSING, SENDS, VALIDATED, Write
from stepwire.control import Send
from stepwire.spec.tables import Tables
from stepwire.tracebacks import refusal


class ChannelSet:
    """Instantiates a channel when it is first touched, and keeps every readable value at hand.

    All the nodes that a channel triggers run in the same step, so they have all seen the same
    version of it. What is left of the versions is `unseen`: the triggers that have a newer one.
    """

    __slots__ = (
        "_changed",
        "_expiring",
        "_live",
        "_plain_changes",
        "_previewed",
        "rejected",
        "sends",
        "tables",
        "unseen",
        "values",
    )

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.values: dict[str, Any] = {}
        self.sends: list[Send] = []
        self.unseen: set[str] = set()
        self.rejected: str | None = None
        """The channel that raised, if an update did."""
        self._live: dict[str, Channel] = {}
        self._changed: dict[str, Channel] = {}
        self._plain_changes: dict[str, Any] = {}
        self._expiring: set[str] = set()
        self._previewed: dict[str, Channel] = {}
        for name in tables.prefilled:
            self._publish(name, tables.channels[name].fresh())
        self._changed.clear()

    def restore(self, stored: StoredCheckpoint, leave_out: Collection[str]) -> None:
        declared = self.tables.channels
        for name in stored.names():
            if name in self.tables.plain:
                self.values[name] = stored.value(name)
            elif name in declared and name not in leave_out:
                self._publish(name, declared[name].from_checkpoint(stored.value(name)))
        self.sends = stored.sends()
        self.unseen = set(stored.checkpoint.unseen)
        self._changed.clear()

    def forget(self, name: str) -> None:
        """Leave a stored value that was not restored out of the next checkpoint."""
        self._plain_changes[name] = MISSING
        self.unseen.discard(name)

    def take_changes(self) -> dict[str, Any]:
        """What to store for each channel that has changed since the last call."""
        changes, self._plain_changes = self._plain_changes, {}
        if self._changed:
            for name, channel in self._changed.items():
                changes[name] = channel.checkpoint()
            self._changed.clear()
        return changes

    def used(self, name: str) -> Channel | None:
        """The run's instance of a channel, if it has made one."""
        return self._live.get(name)

    def consume(self) -> None:
        """The nodes that were triggered have run."""
        seen, self.unseen = self.unseen, set()
        for name in seen:
            if name in self._live and (channel := self._live[name]).consume():
                self._publish(name, channel)

    def write(self, writes: Iterable[Write], *, ends_step: bool) -> dict[str, Any]:
        """Apply writes together. Returns the channels that now have a new value, with it."""
        tables = self.tables
        updated: dict[str, Any] = {}
        batches: dict[str, list[Any]] = {}
        for name, value in writes:
            if name in tables.plain:
                if name in updated:
                    self._update(name, [updated[name], value])  # Which raises.
                self.values[name] = self._plain_changes[name] = updated[name] = value
            elif name in tables.signals:
                self.unseen.add(name)
            elif name in batches:
                batches[name].append(value)
            elif name == SENDS:
                self.sends.append(value)
            else:
                batches[name] = [value]
        if ends_step and self._expiring:
            for name in self._expiring:
                batches.setdefault(name, [])
        if batches:
            for name, batch in batches.items():
                channel = self._previewed.pop(name, None) or self._update(name, batch)
                if channel is not None:
                    self._announce(name, channel, updated)
        return updated

    def validate(self) -> None:
        if self.tables.validate:
            self.values.pop(VALIDATED, None)
            triggers = self.tables.validates_before
            if triggers is not None and triggers.isdisjoint(self.unseen):
                return
            try:
                self.tables.validate(self.values)
            except Exception as error:
                refusal(error)
                raise

    def preview(self, writes: Iterable[Write], *, final: bool) -> dict[str, Any]:
        """The values as one task's writes would leave them, for its routers.

        A reducer may edit its value in place, so it must meet each write once. If the writes are
        `final`, the step's only ones, the result is kept for `write`. If not, it works on a copy.
        """
        tables, values = self.tables, self.values.copy()
        if tables.validate:
            values.pop(VALIDATED, None)
        batches: dict[str, list[Any]] = {}
        for name, value in writes:
            if name in tables.plain:
                values[name] = value
            elif name in tables.channels:
                batches.setdefault(name, []).append(value)
        if not batches and not self._expiring:
            return values
        for name in (*batches, *self._expiring.difference(batches)):
            if name in tables.triggered:
                continue
            if live := self._live.get(name):
                channel = live.copy() if final else live.detached()
            else:
                channel = tables.channels[name].fresh()
            if channel.update(batches.get(name, ())):
                if final:
                    self._previewed[name] = channel
                values[name] = channel.peek()
                if values[name] is MISSING:
                    del values[name]
        return values

    def finish(self, updated: dict[str, Any], only: Iterable[str] | None = None) -> None:
        """Tell the channels that nothing is left to run, which releases deferred nodes."""
        for name in only or self.tables.finishing:
            if (channel := self._live.get(name)) and channel.finish():
                self._announce(name, channel, updated)

    def clear(self, names: Collection[str]) -> None:
        for name in self._live.keys() & names:
            self._publish(name, self.tables.channels[name].fresh())

    def _update(self, name: str, batch: list[Any]) -> Channel | None:
        """The channel, if the writes have changed it."""
        channel = self._live.get(name) or self.tables.channels[name].fresh()
        try:
            return channel if channel.update(batch) else None
        except Exception as error:
            self.rejected = name
            refusal(error)
            raise

    def _announce(self, name: str, channel: Channel, updated: dict[str, Any]) -> None:
        if self._publish(name, channel):
            updated[name] = self.values[name]
            if name in self.tables.triggered:
                self.unseen.add(name)

    def _publish(self, name: str, channel: Channel) -> bool:
        """Take note of a channel that has changed, and say whether it has a value."""
        self._live[name] = self._changed[name] = channel
        value = channel.peek()
        if value is MISSING:
            self.values.pop(name, None)
            self._expiring.discard(name)
            self.unseen.discard(name)
            return False
        self.values[name] = value
        if channel.expires:
            self._expiring.add(name)
        return True
