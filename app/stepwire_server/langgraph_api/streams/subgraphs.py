"""`lifecycle` events for subgraphs, which start with their first event and end with their task."""

from __future__ import annotations

from collections.abc import Iterator

from stepwire_server.json_text import loads
from stepwire_server.langgraph_api.streams.protocol_event import Namespace, ProtocolEvent
from stepwire_server.storage.events import Event


class Subgraphs:
    def __init__(self) -> None:
        self._open: dict[Namespace, dict[Namespace, None]] = {(): {}}
        """The root and each running subgraph, with those directly within it, oldest first."""

    def open(self, ns: Namespace) -> Iterator[ProtocolEvent]:
        if ns not in self._open:
            yield from self.open(ns[:-1])
            self._open[ns], self._open[ns[:-1]][ns] = {}, None
            name, _, task_id = ns[-1].rpartition(":")
            about = {"graph_name": name or task_id, "trigger_call_id": task_id}
            yield ProtocolEvent("lifecycle", ns, {"event": "started", **about})

    def close_with(self, event: Event) -> Iterator[ProtocolEvent]:
        """End those of a task, if this `tasks` event has its result."""
        if self._open[event.ns] and "result" in (task := loads(event.data)):
            task_ns = (*event.ns, f"{task['name']}:{task['id']}")
            outcome = "failed" if task["error"] else "interrupted" if task["interrupts"] else None
            if task_ns in self._open:
                yield from self.close(outcome or "completed", task_ns)

    def close(self, outcome: str, ns: Namespace = ()) -> Iterator[ProtocolEvent]:
        """End a subgraph after those within it. By default, end them all."""
        for inner in reversed(list(self._open[ns])):
            yield from self.close(outcome, inner)
        if ns:
            del self._open[ns], self._open[ns[:-1]][ns]
            name = ns[-1].rpartition(":")[0] or ns[-1]
            yield ProtocolEvent("lifecycle", ns, {"event": outcome, "graph_name": name})
