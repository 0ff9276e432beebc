"""Runs the service as a process."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import uvicorn
from sse_starlette.sse import AppStatus

from stepwire_server.app import create_app
from stepwire_server.errors import DatabaseInUse, StartupError
from stepwire_server.gc_tuning import TimedCollector
from stepwire_server.graphs.exits import run_despite_exits
from stepwire_server.service import Service
from stepwire_server.settings import Settings
from stepwire_server.telemetry.logs import set_up_logging
from stepwire_server.telemetry.tracing import set_up_exporter

log = logging.getLogger(__name__)

_BACKLOG = 4096
_EXIT_SECONDS = 3
_MOST_THREADS = 1024
"""For `asyncio.to_thread` and the like in nodes, which by default would share a handful."""


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C. Raises `StartupError` if the service can't start."""
    set_up_logging(settings)
    # Streams stay open while runs drain, so that one that ends in time gets its `end`.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    app = create_app(settings)
    app.state.policy.check_address()
    if settings.no_auth:
        log.warning("No credentials are asked for: whoever reaches this server can do anything.")
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        access_log=False,
        log_config=None,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    with (
        _bind(settings) as listener,
        asyncio.Runner(loop_factory=config.get_loop_factory()) as runner,
    ):
        runner.get_loop().set_default_executor(ThreadPoolExecutor(_MOST_THREADS, "stepwire-call"))
        service: Service = app.state.service
        run_despite_exits(runner.get_loop(), _Server(config, service).serve([listener]))
        # All is stored. Python would now wait for any node that outlasted the grace period.
        deadline = Timer(_EXIT_SECONDS, os._exit, [int(service.lost_database_lock)])
        deadline.daemon = True
        deadline.start()
    if service.lost_database_lock:
        raise DatabaseInUse("Another server has taken the database.")


class _Server(uvicorn.Server):
    """Keeps answering while the runs drain, where uvicorn would stop listening first."""

    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        service = await self._service.__aenter__()
        set_up_exporter()
        self._collector = TimedCollector()
        await super().startup(sockets)
        host, port = (sockets or [])[0].getsockname()[:2]
        graphs = ", ".join(f"{name} ({graph.engine})" for name, graph in service.graphs.items())
        log.info("Graphs, each with its engine: %s", graphs)
        log.info("Database: %s", service.storage.database)
        log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("Draining the runs, for %g s at most.", self._service.settings.grace_seconds)
        await self._service.drain()
        await super().shutdown(sockets)
        await self._service.__aexit__()

    async def on_tick(self, counter: int) -> bool:
        self._collector.collect_if_due()
        return await super().on_tick(counter) or self._service.lost_database_lock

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
