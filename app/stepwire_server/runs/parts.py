"""What every part of a run's life works with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from stepwire_server.errors import Conflict, Invalid
from stepwire_server.events.hub import EventHub
from stepwire_server.executor.watchdog import Watchdog
from stepwire_server.graphs.served import ServedGraph
from stepwire_server.model import Thread
from stepwire_server.runs.monitor import Monitor
from stepwire_server.settings import Settings
from stepwire_server.storage.storage import Storage


@dataclass
class Parts:
    settings: Settings
    storage: Storage
    graphs: Mapping[str, ServedGraph]
    monitor: Monitor
    hub: EventHub = field(default_factory=EventHub)
    watchdog: Watchdog = field(default_factory=Watchdog)
    event_delay: float = 1
    """How long an event may go unstored, in seconds. Followers on other servers wait that long."""

    def graph(self, name: str) -> ServedGraph:
        if name not in self.graphs:
            raise Invalid(
                "unknown_graph", f"There is no graph {name!r}. The graphs are {list(self.graphs)}."
            )
        return self.graphs[name]

    def graph_for(self, thread: Thread, name: str) -> ServedGraph:
        """The graph, provided that it is served and can read what the thread holds."""
        if name not in self.graphs:
            raise Conflict(
                "graph_not_served",
                f"Thread {thread.id!r} belongs to the graph {name!r}, which is no longer served. "
                "Add it to the config again.",
            )
        graph = self.graphs[name]
        if thread.engine not in (None, graph.engine):
            raise Conflict(
                "engine_mismatch",
                f"Thread {thread.id!r} was written by the {thread.engine} engine, and {name!r} "
                f"runs on {graph.engine}. Use a new thread, or serve the graph as it was.",
            )
        return graph
