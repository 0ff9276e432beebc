"""An executor: it holds the project's graphs, and does what its server asks with them."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from stepwire import RecentStates
from stepwire_server.executor import calls
from stepwire_server.executor.answers import check_answers
from stepwire_server.executor.channel import BlockingChannel
from stepwire_server.executor.execution import Execution
from stepwire_server.executor.inspection import Inspector
from stepwire_server.executor.link import Link
from stepwire_server.executor.outbox import Outbox
from stepwire_server.executor.protocol import (
    Abort,
    Assignment,
    Drain,
    Limits,
    Message,
    Rejected,
    Stored,
    Unfit,
)
from stepwire_server.executor.reports import Reports
from stepwire_server.executor.store import Stores
from stepwire_server.executor.watchdog import Watchdog
from stepwire_server.graphs.config_file import Project
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.graphs.served import ServedGraph
from stepwire_server.loops import BackgroundTasks, run_on

Loader: TypeAlias = Callable[[Project | None], Awaitable[Mapping[str, ServedGraph]]]

_UNWIND_SECONDS = 1


class Executor:
    """Graphs run on the loop on which it is made. Messages arrive on the link's thread."""

    def __init__(self, load: Loader, limits: Limits) -> None:
        self._load = load
        self._loop = asyncio.get_running_loop()
        self._limits = limits
        self._graphs: dict[str, ServedGraph] = {}
        self._recent = RecentStates()
        self._channel = BlockingChannel(self._on_message, self._answer)
        self._link = Link(self._channel)
        self._outbox = Outbox(self._link)
        self._stores = Stores(self._link)
        self._inspector = Inspector(self._graphs, self._link, self._recent, self._stores)
        self._watchdog = Watchdog(self._channel, self._outbox, limits.executor_timeout_seconds)
        self._executions: dict[int, Execution] = {}
        self._tasks = BackgroundTasks()

    async def serve(self, server: socket.socket, on_hangup: Callable[[], object]) -> None:
        """Until the server hangs up. `on_hangup` is called then, even if a node blocks the loop."""
        try:
            await asyncio.wrap_future(self._link.submit(self._listen(server, on_hangup)))
            await self._tasks.wait(_UNWIND_SECONDS)
        finally:
            await self._link.close()

    def ask_to_be_replaced(self, cause: str) -> None:
        self._link.call_soon(self._channel.send, Unfit(cause))

    async def _listen(self, server: socket.socket, on_hangup: Callable[[], object]) -> None:
        await self._channel.open(server)
        watching = asyncio.create_task(self._watchdog.run())
        await self._channel.closed.wait()
        watching.cancel()
        on_hangup()
        for key, execution in self._executions.copy().items():
            execution.abort(Abort(key, None))
            execution.reports.on_rejected()

    def _on_message(self, message: Message) -> None:
        if type(message) is Assignment:
            reports = Reports(self._outbox, message, self._limits)
            execution = Execution(message, self._link, self._loop, reports, self._stores)
            self._executions[message.key] = execution
            self._loop.call_soon_threadsafe(
                self._tasks.spawn, self._perform(message.key, execution)
            )
        elif known := self._executions.get(message[0]):
            match message:
                case Stored():
                    known.reports.on_stored(message.reports)
                case Rejected():
                    known.reports.on_rejected()
                case Drain():
                    known.control.request_drain(message.reason)
                case Abort():
                    known.abort(message)

    async def _perform(self, key: int, execution: Execution) -> None:
        await execution.perform(self._graphs, self._recent)
        # The server confirms nothing after the end, and a node that runs on must not wait for it.
        self._executions.pop(key).reports.on_rejected()
        if execution.left_running:
            self._watchdog.watch_cancelled(execution.left_running)

    async def _answer(self, request: calls.Request[Any]) -> Any:
        """Reads are answered here, on the link's thread, so that no node can hold them up.

        Factories and routers may use clients that belong to the graphs' loop, so they run there.
        """
        match request:
            case calls.CheckValues():
                return self._inspector.check(request)
            case calls.CheckAnswers():
                return check_answers(request)
            case calls.ReadState():
                return await self._inspector.state(request)
            case calls.ReadHistory():
                return await self._inspector.history(request)
            case calls.UseStore():
                return await self._inspector.use_store(request)
            case calls.SearchStore():
                return await self._inspector.search_store(request)
            case calls.ReindexStore():
                return await self._stores.of(request.owner).reindex()
            case calls.PruneThread():
                return await self._inspector.prune(request)
            case calls.ConvertThread():
                return await self._inspector.convert(request)
            case calls.DescribeGraph():
                return self._inspector.describe(request)
            case calls.EditState():
                return await run_on(self._loop, self._inspector.edit(request))
            case calls.LoadProject():
                return await run_on(self._loop, self._load_project(request.project))
        raise TypeError(f"An executor can't answer a {type(request).__name__}.")

    async def _load_project(self, project: Project | None) -> list[GraphInfo]:
        self._graphs.update(await self._load(project))
        if project:
            await self._stores.configure(project)
        return [graph.info() for graph in self._graphs.values()]
