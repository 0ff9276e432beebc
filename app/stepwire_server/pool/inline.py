"""An executor inside the server's process, whose graphs run on the host's event loop."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from stepwire_server.executor.calls import LoadProject, Request
from stepwire_server.executor.executor import Executor
from stepwire_server.executor.protocol import Assignment, Limits
from stepwire_server.graphs.config_file import Project, find_project
from stepwire_server.graphs.loading import load_graphs, serve_graph
from stepwire_server.graphs.served import ServedGraph
from stepwire_server.pool.connection import Backend, Connection
from stepwire_server.pool.executors import Executors
from stepwire_server.pool.handle import Handle
from stepwire_server.settings import Settings

T = TypeVar("T")


class InlineExecutor(Executors):
    """It speaks the same protocol over a socket as any other, but can't be replaced.

    It serves the given graphs, by name, or else those of the settings' config file. Set `host_loop`
    before it starts, to a loop other than the service's.
    """

    are_isolated = False
    host_loop: asyncio.AbstractEventLoop

    def __init__(self, settings: Settings, sources: Mapping[str, Any] | None) -> None:
        super().__init__()
        self._settings = settings
        self._sources = sources
        self._serving: Future[None] | None = None

    async def start(self, backend: Backend) -> None:
        project = find_project(self._settings.config) if self._sources is None else None
        ours, theirs = socket.socketpair()
        self._connection = Connection(backend, on_unfit=lambda *_: None)
        await self._connection.channel.open(ours)
        self._serving = asyncio.run_coroutine_threadsafe(self._run_executor(theirs), self.host_loop)
        self._serve(await self._connection.call(LoadProject(project)))
        self._note_project(project)

    async def close(self) -> None:
        if self._serving:
            self._connection.channel.close()
            await asyncio.wrap_future(self._serving)

    def execute(self, handle: Handle, assignment: Assignment) -> None:
        self._connection.execute(handle, assignment)

    async def call(self, request: Request[T], thread_key: int = 0) -> T:
        return await self._connection.call(request)

    async def _run_executor(self, server: socket.socket) -> None:
        limits = Limits.among(self._settings)
        await Executor(self._load, limits).serve(server, on_hangup=lambda: None)

    async def _load(self, project: Project | None) -> Mapping[str, ServedGraph]:
        if self._sources is None:
            return await load_graphs(project)
        return {name: await serve_graph(name, source) for name, source in self._sources.items()}
