"""A graph compiled into look-up tables, so that a step costs what changed in it and no more."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from stepwire.channels import BaseChannel, Channel, LastValue, UntrackedValue
from stepwire.constants import MISSING
from stepwire.errors import InvalidGraphError
from stepwire.spec.nodes import PregelNode, ResultWriter


@dataclass(slots=True, eq=False)
class Tables:
    nodes: Mapping[str, PregelNode]
    channels: Mapping[str, Channel]
    command_writes: ResultWriter
    """For a `Command` that is a run's input."""
    signals: Collection[str] = frozenset()
    """Triggers that carry no value: a write only raises their version."""
    joins: Collection[str] = ()
    """Channels that hold how far a run has come. New input clears them."""
    managed: Mapping[str, Callable[[int, int], Any]] = field(default_factory=dict)
    """Values that are computed from the step's number and the last that may run."""
    validate: Callable[[dict[str, Any]], None] | None = None
    validates_before: frozenset[str] | None = None
    """The triggers of the steps that need a valid state. None if every state must be valid."""
    """Raises if the channels' values are not a valid state."""
    at_end: Callable[[Callable[[str], Any]], None] | None = None
    """Called when a run has nothing left to do, with what looks up a channel that it has used."""

    triggered: dict[str, list[PregelNode]] = field(init=False)
    """The nodes that each channel triggers, by name."""
    ranks: dict[str, int] = field(init=False)
    """Each node's place in the order in which they were added."""
    plain: frozenset[str] = field(init=False)
    """Channels that only keep their last value and trigger nothing. A run needs no instance."""
    prefilled: list[str] = field(init=False)
    """Channels that have a value before anything is written."""
    untracked: frozenset[str] = field(init=False)
    finishing: list[str] = field(init=False)
    """Channels that care when a run has nothing left to do."""

    def __post_init__(self) -> None:
        self.ranks = {name: rank for rank, name in enumerate(self.nodes)}
        self.triggered = {}
        for _, node in sorted(self.nodes.items()):
            for name in (*node.triggers, *node.writes_to):
                if name not in self.channels and name not in self.signals:
                    raise InvalidGraphError(
                        f"Node {node.name!r} uses the channel {name!r}, which the graph doesn't "
                        "have. Add it to `channels`."
                    )
            for name in set(node.triggers):
                self.triggered.setdefault(name, []).append(node)
        channels = self.channels.items()
        for name, channel in channels:
            channel.key = name
        self.plain = frozenset(
            name
            for name, channel in channels
            if type(channel) is LastValue and name not in self.triggered
        )
        self.prefilled = [name for name, item in channels if item.fresh().peek() is not MISSING]
        self.finishing = [
            name for name, channel in channels if type(channel).finish is not BaseChannel.finish
        ]
        self.untracked = frozenset(
            name for name, channel in channels if isinstance(channel, UntrackedValue)
        )
