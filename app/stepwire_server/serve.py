"""Runs the service as a process."""

from __future__ import annotations

import logging
import os
import socket
import sys
from collections.abc import Callable, Coroutine
from threading import Timer
from typing import Any, TypeAlias

import uvicorn
from fastapi import FastAPI
from sse_starlette.sse import AppStatus

from stepwire_server.access.policy import Policy
from stepwire_server.app import build_app, create_app
from stepwire_server.errors import DatabaseInUse, StartupError
from stepwire_server.gc_tuning import TimedCollector
from stepwire_server.loops import BackgroundTasks, graph_runner, run_despite_exits
from stepwire_server.pool.executors import Executors
from stepwire_server.service import Service
from stepwire_server.settings import Settings
from stepwire_server.telemetry.logs import set_up_logging
from stepwire_server.telemetry.metrics import Metrics
from stepwire_server.telemetry.tracing import set_up_exporter
from stepwire_server.web import connections

log = logging.getLogger(__name__)

_BACKLOG = 4096
_EXIT_SECONDS = 3
_TICKS_PER_SWEEP = 5

Companion: TypeAlias = Callable[[Executors], Coroutine[Any, Any, None]]
"""Runs for as long as the server does. The server stops if it returns."""


def serve(settings: Settings, companion: Companion | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C. Raises `StartupError` if the service can't start."""
    set_up_logging(settings.log_format, settings.log_level)
    connections.raise_descriptor_limit()
    # Streams stay open while runs drain, so that one that ends in time gets its `end`.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    app = _make_app(settings)
    app.state.policy.check_address()
    if settings.no_auth:
        log.warning("No credentials are asked for: whoever reaches this server can do anything.")
    config = uvicorn.Config(
        app,
        lifespan="off",
        http=connections.Connection,
        ws="none",
        access_log=False,
        log_config=None,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=connections.KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    with _bind(settings) as listener, graph_runner() as runner:
        connections.drop_stalled_readers(listener)
        service: Service = app.state.backend
        run_despite_exits(runner.get_loop(), _Server(config, app, companion).serve([listener]))
        # All is stored. Python would now wait for any node of this process that is running on.
        deadline = Timer(_EXIT_SECONDS, os._exit, [int(service.lost_database_lock)])
        deadline.daemon = True
        deadline.start()
    if service.lost_database_lock:
        raise DatabaseInUse("Another server has taken the database.")


def _make_app(settings: Settings) -> FastAPI:
    if not settings.executors:
        return create_app(settings)
    if sys.platform == "win32":
        raise StartupError("Executor processes need Linux or macOS. On Windows, use --executors 0.")
    from stepwire_server.pool.processes import ProcessPool

    metrics = Metrics()
    service = Service(settings, ProcessPool(settings, metrics), metrics)
    return build_app(service, Policy(settings, None))


class _Server(uvicorn.Server):
    """Keeps answering while the runs drain, where uvicorn would stop listening first."""

    def __init__(self, config: uvicorn.Config, app: FastAPI, companion: Companion | None) -> None:
        super().__init__(config)
        self._service: Service = app.state.backend
        self._entered = app.state.service
        self._companion = companion
        self._tasks = BackgroundTasks()
        self._sweeper = connections.ConnectionSweeper(
            self._service.settings.request_timeout_seconds
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        service = self._service
        await self._entered.__aenter__()
        set_up_exporter()
        self._collector = TimedCollector()
        await super().startup(sockets)
        host, port = (sockets or [])[0].getsockname()[:2]
        graphs = ", ".join(service.graphs)
        log.info("Graphs: %s", graphs)
        log.info("Database: %s", service.storage.database)
        log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        if self._companion:
            self._tasks.spawn(self._stop_after(self._companion(service.executors)))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("Draining the runs, for %g s at most.", self._service.settings.grace_seconds)
        await self._tasks.cancel()
        await self._entered.drain()
        await super().shutdown(sockets)
        await self._entered.__aexit__()

    async def on_tick(self, counter: int) -> bool:
        self._collector.collect_if_due()
        if counter % _TICKS_PER_SWEEP == 0:
            self._sweeper.sweep(self.server_state.connections)
        return await super().on_tick(counter) or self._service.lost_database_lock

    async def _stop_after(self, work: Coroutine[Any, Any, None]) -> None:
        await work
        self.should_exit = True

    def handle_exit(self, sig: int, frame: object) -> None:
        if self.should_exit:
            # Asked twice: the next start recovers the runs. An exception could land in a node.
            os._exit(128 + sig)
        self.should_exit = True


def _bind(settings: Settings) -> socket.socket:
    """Before anything starts, so that a port that is taken stops the start, and no run."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise StartupError(
            f"Can't listen on {settings.host}:{settings.port}: {error.strerror}. "
            "Choose another --port."
        ) from None
