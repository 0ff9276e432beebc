"""What the service needs of its executors, be they processes or part of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TypeVar

from stepwire_server.errors import StartupError
from stepwire_server.executor.calls import Request
from stepwire_server.executor.protocol import Assignment
from stepwire_server.graphs.config_file import Project
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.graphs.memory_config import MemoryConfig
from stepwire_server.pool.connection import Backend
from stepwire_server.pool.handle import Handle

T = TypeVar("T")


class Executors(ABC):
    are_isolated: bool
    """Whether a node can crash its executor without crashing the server."""

    def __init__(self) -> None:
        self.graphs: dict[str, GraphInfo] = {}
        """By name. It stays the same dict, whatever is loaded later."""
        self.memory = MemoryConfig()
        """That of the project which is being served."""
        self.on_project_changed: Callable[[], None] = lambda: None
        self.are_down = False
        """Whether none is left, and several tries to start one have failed."""
        self.on_graphs_changed: Callable[[], None] = lambda: None
        """Called when other graphs can be executed than before."""

    @abstractmethod
    async def start(self, backend: Backend) -> None:
        """Return once the graphs are loaded, or raise `StartupError`."""

    async def reload(self) -> None:
        """Serve the project as it is now. After a `StartupError`, it is served as before."""
        raise StartupError("Graphs that run in the server's own process can't be loaded again.")

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def execute(self, handle: Handle, assignment: Assignment) -> None:
        """Begin an attempt, as soon as there is an executor for it."""

    @abstractmethod
    async def call(self, request: Request[T], thread_key: int = 0) -> T:
        """Have an executor answer, if possible the one that last had the thread with that key."""

    def _note_project(self, project: Project | None) -> None:
        self.memory = project.memory if project else MemoryConfig()
        self.on_project_changed()

    def _serve(self, graphs: Iterable[GraphInfo]) -> None:
        names, were_down, self.are_down = set(self.graphs), self.are_down, False
        self.graphs.clear()
        self.graphs.update((graph.name, graph) for graph in graphs)
        if were_down or (names and names != set(self.graphs)):
            self.on_graphs_changed()
