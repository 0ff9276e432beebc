"""Reads the checkpoints of a subgraph that no node declares, such as one that a tool called."""

from __future__ import annotations

from typing import Any

from stepwire.channels import Channel, LastValue
from stepwire.checkpoints.reader import StoredCheckpoint
from stepwire.constants import END, ROOT, START
from stepwire.pregel.tasks import node_in
from stepwire.spec.graph import GraphSpec
from stepwire.spec.nodes import PregelNode, select
from stepwire.spec.tables import Tables
from stepwire.spec.triggers import is_trigger, target_of


def fits(graph: GraphSpec, stored: StoredCheckpoint) -> bool:
    """Whether this graph could have written the checkpoint."""
    return graph.channels.keys() >= set(stored.names()) and (
        graph.tables.triggered.keys() >= set(stored.checkpoint.unseen)
        and all(send.node in graph.nodes for send in stored.sends())
    )


def stand_in(stored: StoredCheckpoint) -> GraphSpec:
    """A graph with the keys and the next nodes that a checkpoint shows. It has no reducers."""
    outcomes = stored.outcomes()
    written = (name for outcome in outcomes.values() for name, _ in outcome.writes)
    names = [name for name in dict.fromkeys([*stored.names(), *written]) if not is_trigger(name)]
    channels: dict[str, Channel] = {name: LastValue(Any) for name in (START, *names)}
    triggers: dict[str, list[str]] = {send.node: [] for send in stored.sends()}
    for name in stored.checkpoint.unseen:
        # An entrypoint is the one node that the input triggers directly.
        node = (
            target_of(name)
            if is_trigger(name)
            else next(filter(None, map(node_in, outcomes)), name)
        )
        triggers.setdefault(node, []).append(name)
    nodes = {
        name: PregelNode(name, tuple(waits_for), select([]), (), lambda _: [])
        for name, waits_for in triggers.items()
    }
    lone = next((name for name in (ROOT, END) if name in channels), None)
    keys = lone or [name for name in names if not name.startswith("__")]
    return GraphSpec(
        tables=Tables(nodes, channels, lambda _: [], signals=set(stored.checkpoint.unseen)),
        input_channels=START,
        output_channels=keys,
        stream_channels=keys,
    )
