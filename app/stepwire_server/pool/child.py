"""One executor's process, from its start to its end."""

from __future__ import annotations

import asyncio
import fcntl
import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import psutil

from stepwire_server.errors import StartupError
from stepwire_server.executor.calls import LoadProject
from stepwire_server.executor.channel import CallFailed, ChannelClosed
from stepwire_server.executor.protocol import EXIT_SECONDS, Launch, Limits
from stepwire_server.graphs.config_file import Project
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.pool.connection import Backend, Connection
from stepwire_server.settings import Settings

FROZEN_SECONDS = 2
"""How long an executor may stay stopped, as by SIGSTOP."""


class Recipe(NamedTuple):
    """What an executor is made from. A replacement gets the same, but imports the files anew."""

    settings: Settings
    environment: Mapping[str, str]
    project: Project | None

    @staticmethod
    def of(settings: Settings, environment: Mapping[str, str], project: Project | None) -> Recipe:
        """Without the encryption key, which a project's `env` has too if that names `.env`."""
        project = project and replace(project, env=_without_key(project.env))
        return Recipe(settings, _without_key(environment), project)


def _without_key(variables: Mapping[str, str]) -> dict[str, str]:
    """Settings are read whatever their case is."""
    return {name: it for name, it in variables.items() if name.upper() != "STEPWIRE_ENCRYPTION_KEY"}


class Child:
    """It is spawned and never forked, so it has neither the server's port nor its database.

    It leads a process group, which goes with it: a node's children leave no orphans. Ctrl-C in a
    terminal reaches only the server, which drains the runs first.
    """

    def __init__(self, backend: Backend, on_unfit: Callable[[Child, str, bool], None]) -> None:
        self.connection = Connection(backend, partial(on_unfit, self))
        self.graphs: list[GraphInfo] = []
        self.is_ready = False

    @property
    def pid(self) -> int:
        return self._process.pid

    async def start(self, recipe: Recipe) -> None:
        """Return once it has loaded the project. If it can't, end it and raise `StartupError`."""
        try:
            await self._spawn(recipe)
        except OSError as error:
            raise StartupError(f"Can't start an executor: {error}.") from error
        watching = asyncio.create_task(self._kill_if_frozen())
        try:
            self.graphs = await self.connection.call(LoadProject(recipe.project))
        except (ChannelClosed, CallFailed):
            ending = await self.stop()
            raise StartupError(f"An executor {ending} while it loaded the graphs.") from None
        except BaseException:
            self.kill()
            await self.wait()
            raise
        finally:
            watching.cancel()
        self.is_ready = True

    async def stop(self) -> str:
        """Hang up, which asks it to exit, and kill it if it doesn't."""
        self.connection.channel.close()
        await asyncio.wait([self._ending], timeout=EXIT_SECONDS)
        self.kill()
        return await self.wait()

    def kill(self) -> None:
        if not self._ending.done():
            with suppress(ProcessLookupError, PermissionError):  # macOS's word for a dead group.
                os.killpg(self.pid, signal.SIGKILL)

    async def wait(self) -> str:
        """How it ended, as in "exited with code 1". All that it sent has been read by then."""
        return await asyncio.shield(self._ending)

    def is_frozen(self) -> bool:
        with suppress(psutil.Error):
            return bool(psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)
        return False

    def memory(self) -> int:
        """Its resident bytes, without its children's."""
        with suppress(psutil.Error):
            return int(psutil.Process(self.pid).memory_info().rss)
        return 0

    async def _spawn(self, recipe: Recipe) -> None:
        settings = recipe.settings
        with ExitStack() as its_ends, ExitStack() as our_ends:
            ours, theirs = socket.socketpair()
            our_ends.enter_context(ours)
            its_ends.enter_context(theirs)
            lifeline, held = os.pipe()
            our_ends.callback(os.close, held)
            its_ends.callback(os.close, lifeline)
            launch = Launch(
                theirs.fileno(),
                lifeline,
                settings.log_format,
                settings.log_level,
                *Limits.among(settings),
            )
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "stepwire_server.executor", json.dumps(launch)),
                stdin=asyncio.subprocess.DEVNULL,
                env=recipe.environment,
                pass_fds=[theirs.fileno(), lifeline],
                start_new_session=True,
                preexec_fn=partial(_die_when_closed, lifeline),
            )
            await self.connection.channel.open(ours)
            our_ends.pop_all()  # They are closed only if the start fails.
        self._ending = asyncio.create_task(self._reap(held))

    async def _kill_if_frozen(self) -> None:
        """For one that is loading, which may rightly take any time."""
        while not self.is_frozen():
            await asyncio.sleep(FROZEN_SECONDS)
        self.kill()

    async def _reap(self, lifeline: int) -> str:
        code = await self._process.wait()
        self.kill()  # What is left of its group may hold the socket open.
        with suppress(TimeoutError):  # So may a forked child that has left the group.
            await asyncio.wait_for(self.connection.channel.closed.wait(), timeout=1)
        self.connection.channel.close()
        os.close(lifeline)
        if code >= 0:
            return f"exited with code {code}"
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"


def _die_when_closed(lifeline: int) -> None:
    """Have Linux kill a new executor and its children the moment that the server is gone.

    The lifeline is a pipe that the server holds open and never writes to, so its only event is its
    closing. This works on an executor that is frozen or stuck in native code. On other systems an
    executor exits once it finds its socket closed.

    It runs between fork and exec, so that no executor is ever without it, and must take no lock.
    """
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
