"""Finds threads that don't fit the project, which LangGraph would read wrongly and not refuse.

Several graphs may share a saver, and it doesn't record which of them made a thread.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.event_hooks import SerdeEvent, register_serde_event_listener

from stepwire import StateSnapshot
from stepwire.constants import INTERRUPT
from stepwire.spec.triggers import is_trigger, target_of


class Needs(NamedTuple):
    """What a thread expects of its project."""

    nodes: Collection[str]
    """Those that have run on it, or are due."""
    asking_tasks: Collection[str]
    lost_classes: Collection[str]

    @staticmethod
    def of(newest: CheckpointTuple, lost_classes: Collection[str]) -> Needs:
        checkpoint, writes = newest.checkpoint, newest.pending_writes or ()
        due = map(target_of, filter(is_trigger, checkpoint["channel_versions"]))
        nodes = {node for node in (*checkpoint["versions_seen"], *due) if not node.startswith("__")}
        asking = {task_id for task_id, channel, _ in writes if channel == INTERRUPT}
        return Needs(nodes, asking, lost_classes)

    def unmet(self, graph_nodes: Collection[str], state: StateSnapshot) -> str | None:
        """`state` is what the graph reads. Nodes come and go, so one in common is enough."""
        if self.nodes and not any(node in graph_nodes for node in self.nodes):
            return f"The graph has none of its nodes {sorted(self.nodes)}, so it may be another's."
        if self.asking_tasks and not any(task.id in self.asking_tasks for task in state.tasks):
            return "The graph lacks the node that waits for an answer, so it may be another's."
        if self.lost_classes:
            return f"Its objects of {sorted(self.lost_classes)} would become plain data."
        return None


@contextmanager
def noting_lost_classes() -> Iterator[Collection[str]]:
    """Collects the classes whose objects a serializer gives as plain data during the block."""
    lost: set[str] = set()

    def note(event: SerdeEvent) -> None:
        module, name = event["module"], event["name"]
        if event["kind"] != "msgpack_unregistered_allowed" or not _exists(module, name):
            lost.add(f"{module}.{name}")

    stop = register_serde_event_listener(note)
    try:
        yield lost
    finally:
        stop()


def _exists(module: str, name: str) -> bool:
    """The serializer is about to import the module in any case."""
    try:
        return hasattr(import_module(module), name)
    except Exception:
        return False
