"""Reaches the project in the current folder: through its server, or else by being one."""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import count
from threading import Thread

from stepwire_server.cli.connecting import Need
from stepwire_server.cli.lock_file import Holder, ServerLockFile
from stepwire_server.cli.serving import read_settings
from stepwire_server.cli.terminal import CommandError, inert, reserve_stdout, say
from stepwire_server.errors import DatabaseInUse
from stepwire_server.graphs.config_file import CONFIG_NAMES, find_config
from stepwire_server.loops import graph_runner, run_despite_exits
from stepwire_server.settings import Settings

_TURN_SECONDS = 0.1
_TURNS_IN_SILENCE = 10


@contextmanager
def project_url(need: Need, graph: str | None) -> Iterator[tuple[str, bool]]:
    """A server's URL, and whether that server executes runs.

    It always says which database this is. Only a command that starts a graph may create one.
    """
    settings = read_settings({"host": "127.0.0.1", "serve_api": True})
    if settings.cluster:
        raise CommandError("The database belongs to a cluster. Give one of its servers as --url.")
    lock_file = ServerLockFile(settings.database_url)
    if lock_file.file and not lock_file.file.exists():
        _check_may_create(settings, lock_file, graph)
    for turn in count():
        with lock_file.claim() as claimed:
            if claimed:
                with _serving(settings, lock_file, need) as url:
                    yield url, need is not Need.LOOK
                return
        # A command's own server goes when that command ends, and would take our run with it.
        if (holder := lock_file.holder()) and (holder.lasting or need in (Need.LOOK, Need.FOLLOW)):
            say(f"Database: {lock_file.file}, served at {holder.url}", "bright_black")
            yield holder.url, True
            return
        if turn == _TURNS_IN_SILENCE:
            say("Waiting for another command to end. `stepwire serve` lets many run at once.")
        time.sleep(_TURN_SECONDS)


def _check_may_create(settings: Settings, lock_file: ServerLockFile, graph: str | None) -> None:
    advice = "Go to your project's folder, or give a server's --url."
    if graph is None:
        raise CommandError(f"There is no database {lock_file.file}. {advice}")
    from stepwire_server.graphs.loading import EXAMPLES

    if not (find_config(settings.config) or graph in EXAMPLES):
        raise CommandError(
            f"There is no {CONFIG_NAMES[0]} here, and {graph!r} is none of the examples "
            f"({', '.join(EXAMPLES)}). {advice}"
        )


@contextmanager
def _serving(settings: Settings, lock_file: ServerLockFile, need: Need) -> Iterator[str]:
    if need is Need.DETACH:
        raise CommandError("--detach needs a server. Start `stepwire serve`, or give a --url.")
    reserve_stdout()
    handler = logging.StreamHandler()
    handler.setFormatter(_InertFormatter())
    logging.basicConfig(handlers=[handler])
    with socket.create_server((settings.host, 0)) as listener:
        url = f"http://{settings.host}:{listener.getsockname()[1]}"
        server = _BackgroundServer(settings, listener, executes=need is not Need.LOOK)
        server.start()
        say(f"Database: {lock_file.file or server.service.storage.database}", "bright_black")
        if need is not Need.LOOK:
            lock_file.announce(Holder(url, lasting=False))
        try:
            yield url
        finally:
            server.stop()


class _InertFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return inert(super().format(record))


class _BackgroundServer:
    """The service on a thread, which leaves the main thread free for Ctrl-C and for questions."""

    def __init__(self, settings: Settings, listener: socket.socket, *, executes: bool) -> None:
        import uvicorn

        from stepwire_server.app import create_app
        from stepwire_server.service import Service

        app = create_app(settings)
        self.service: Service = app.state.backend
        self._embedded = app.state.service
        # A server that is stopping claims nothing, and would otherwise go on with unfinished runs.
        self.service.attempts.stopping = not executes
        self._http = uvicorn.Server(
            uvicorn.Config(
                app,
                lifespan="off",
                ws="none",
                access_log=False,
                log_config=None,
                timeout_graceful_shutdown=2,
            )
        )
        self._listener = listener
        self._started: Future[None] = Future()
        self._stopping: Future[None] = Future()
        self._thread = Thread(target=self._work, name="stepwire-server", daemon=True)

    def start(self) -> None:
        self._thread.start()
        try:
            self._started.result()
        except DatabaseInUse:
            raise CommandError(
                f"A server is using the database {self.service.storage.database}. "
                "Give its --url, or set STEPWIRE_URL."
            ) from None

    def stop(self) -> None:
        self._stopping.set_result(None)
        self._thread.join()

    def _work(self) -> None:
        try:
            with graph_runner() as runner:
                run_despite_exits(runner.get_loop(), self._serve())
        except BaseException as error:
            if self._started.done():
                raise
            self._started.set_exception(error)

    async def _serve(self) -> None:
        async with self._embedded:
            answering = asyncio.create_task(self._http.serve([self._listener]))
            self._started.set_result(None)
            await asyncio.wrap_future(self._stopping)
            await self._embedded.drain()
            await self._stop_answering(answering)

    async def _stop_answering(self, answering: asyncio.Task[None]) -> None:
        """Uvicorn's own way takes up to 0.2 s, which only another command's request is worth."""
        http = self._http
        if http.started and not http.server_state.connections:
            for server in http.servers:
                server.close()
            answering.cancel()
        else:
            http.should_exit = True
        with suppress(asyncio.CancelledError):
            await answering
