"""A checkpoint's channels, as the engine stores them.

A subgraph that a tool calls can't be found from its namespace. So a checkpoint is read by its
channels' names, and a graph, where one is known, adds only what those don't tell.

    LangGraph                                     The engine
    branch:to:ship = None, not yet seen           No value, and the name in `unseen`
    branch:to:ship = (None, False), deferred      [[None], False]
    join:a+b:ship = {"a"}                         ["a"]
    messages, a version without a value           The whole list, folded from the writes before it
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.graph import StateGraph

from stepwire import MISSING, START, BinaryOperatorAggregate, NamedBarrierValue, Send, Topic
from stepwire.channels import Channel
from stepwire.spec.graph import GraphSpec
from stepwire.spec.triggers import is_trigger, sources_of, target_of
from stepwire_langgraph import private
from stepwire_langgraph.channels import our_channel
from stepwire_langgraph.checkpoints.errors import ThreadNotConvertible
from stepwire_langgraph.checkpoints.outline import parent_of
from stepwire_langgraph.values import our_result, our_writes


class Values:
    """Reads one namespace's values, checkpoint after checkpoint."""

    def __init__(self, saver: BaseCheckpointSaver[Any], above: Sequence[GraphSpec]) -> None:
        self._saver = saver
        self._above = above
        self._alike = cache(self._find_alike)
        self._last: CheckpointTuple | None = None
        self._last_values: dict[str, Any] = {}

    def at(self, saved: CheckpointTuple, graph: GraphSpec | None) -> dict[str, Any]:
        declared = graph.channels if graph else {}
        values = {
            name: _our_form(name, self._whole(saved, value), declared.get(name))
            for name, value in saved.checkpoint["channel_values"].items()
            if name != private.SENDS
        }
        for name in _kept_as_writes(saved, declared):
            values[name] = self._folded(saved, name, declared.get(name) or self._alike(name))
        values = {name: value for name, value in values.items() if value is not MISSING}
        self._last, self._last_values = saved, values
        return dict(values)

    def _whole(self, saved: CheckpointTuple, value: Any) -> Any:
        return private.whole_value(self._saver, saved.config, value)

    def _folded(self, saved: CheckpointTuple, name: str, declared: Channel) -> Any:
        last = self._last
        if last and last.checkpoint["id"] == parent_of(saved) and name in self._last_values:
            seed, writes = self._last_values[name], last.pending_writes or []
        else:
            history = self._saver.get_delta_channel_history(config=saved.config, channels=[name])
            seed = self._whole(saved, history[name].get("seed", MISSING))
            writes = history[name]["writes"]
        channel = declared.from_checkpoint(seed)
        for _, value in our_writes(write[1:] for write in writes if write[1] == name):
            channel.update([value])
        return channel.checkpoint()

    def _find_alike(self, name: str) -> Channel:
        """For a subgraph that no node declares: the key as a schema has it, or else its caller."""
        if len(declared := _deltas_named(name)) == 1:
            return declared[0]
        for graph in reversed(self._above):
            if isinstance(channel := graph.channels.get(name), BinaryOperatorAggregate):
                return channel
        raise ThreadNotConvertible(
            f"Its key {name!r} is stored as writes, and the project has no reducer of that name, "
            "or several."
        )


def _deltas_named(name: str) -> list[Channel]:
    """The `DeltaChannel`s that the loaded `TypedDict`s have under a key, one for each reducer."""
    found: dict[object, Any] = {}
    schemas: list[Any] = dict.__subclasses__()
    for schema in schemas:
        if name in vars(schema).get("__annotations__", ()):
            with suppress(Exception):  # Most are no graph's state, and need not be fit for one.
                channel = StateGraph(schema).channels[name]
                if isinstance(channel, private.DeltaChannel):
                    found[channel.reducer] = our_channel(name, channel)
    return list(found.values())


def sends_of(checkpoint: Checkpoint) -> list[Send]:
    return [our_result(send) for send in checkpoint["channel_values"].get(private.SENDS) or ()]


def due_triggers(checkpoint: Checkpoint, graph: GraphSpec | None) -> dict[str, list[str]]:
    """The channels that make the next step's nodes run, each with those nodes."""
    versions, seen = checkpoint["channel_versions"], _seen_by_nodes(checkpoint)
    due = {}
    for name, value in checkpoint["channel_values"].items():
        nodes = [
            node
            for node in _triggered_by(name, graph, seen)
            if name not in seen.get(node, ()) or versions[name] > seen[node][name]
        ]
        if nodes and _is_ready(name, value, graph.channels.get(name) if graph else None):
            due[name] = nodes
    return due


def last_ran(checkpoint: Checkpoint) -> list[str]:
    """The nodes that have seen the newest version of any trigger."""
    newest = {node: max(seen.values()) for node, seen in _seen_by_nodes(checkpoint).items()}
    latest = max(newest.values(), default=None)
    return sorted(node for node, version in newest.items() if version == latest)


def _seen_by_nodes(checkpoint: Checkpoint) -> dict[str, Mapping[str, Any]]:
    seen = checkpoint["versions_seen"].items()
    return {node: versions for node, versions in seen if versions and node != INTERRUPT}


def _triggered_by(
    name: str, graph: GraphSpec | None, seen: Mapping[str, Mapping[str, Any]]
) -> Iterable[str]:
    if is_trigger(name):
        return [target_of(name)]
    if graph:
        return [node.name for node in graph.tables.triggered.get(name, ())]
    return [node for node in seen if name in seen[node]] or ([START] if name == START else [])


def _is_ready(name: str, value: Any, declared: Channel | None) -> bool:
    if not is_trigger(name):
        stored = _our_form(name, value, declared)
        return declared is None or declared.from_checkpoint(stored).is_available()
    if _is_deferred(value):
        return bool(value[1])
    return not (sources := sources_of(name)) or sorted(value) == sources


def _is_deferred(trigger_value: Any) -> bool:
    is_pair = isinstance(trigger_value, list | tuple) and len(trigger_value) == 2
    return is_pair and isinstance(trigger_value[1], bool)


def _our_form(name: str, value: Any, declared: Channel | None) -> Any:
    if is_trigger(name) and _is_deferred(value):
        arrived = sorted(value[0]) if sources_of(name) else [None]
        return [arrived, value[1]] if arrived else MISSING
    if is_trigger(name):
        return (sorted(value) if sources_of(name) else None) or MISSING
    if isinstance(declared, NamedBarrierValue | Topic):
        return list(value) or MISSING
    return our_result(value) if name == START else value


def _kept_as_writes(saved: CheckpointTuple, declared: Mapping[str, Channel]) -> list[str]:
    counted = saved.metadata.get("counters_since_delta_snapshot") or ()
    return [
        name
        for name in saved.checkpoint["channel_versions"]
        if name not in saved.checkpoint["channel_values"]
        and (name in counted or isinstance(declared.get(name), BinaryOperatorAggregate))
    ]
