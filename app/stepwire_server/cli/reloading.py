"""Serves a project, and loads it again whenever its files change.

New executors take over from the old ones, while the server goes on answering. Only where that is
not enough does the whole process start again: its settings have changed, or it runs the graphs
itself.
"""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from collections.abc import Mapping
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, NoReturn

from watchfiles import Change, DefaultFilter, watch

from stepwire_server.cli import serving
from stepwire_server.cli.environment import ENV_FILE, load_env_file
from stepwire_server.cli.terminal import CommandError, say
from stepwire_server.errors import StartupError
from stepwire_server.graphs.config_file import CONFIG_NAMES
from stepwire_server.loops import BackgroundTasks
from stepwire_server.pool.executors import Executors
from stepwire_server.settings import Settings

log = logging.getLogger(__name__)

_TICK_MILLISECONDS = 100


class Reloader:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._real_variables = dict(os.environ)
        self._settings = self._read_settings()
        self._sources = _Sources(self._settings.config)
        self._must_restart = False

    def serve(self) -> None:
        try:
            serving.serve(self._settings, self._follow_changes)
        except StartupError as error:
            say(f"Error: {error}", "red")
            self._restart_after_change()
        if self._must_restart:
            self._restart()

    async def _follow_changes(self, executors: Executors) -> None:
        """Returns if the process has to start again."""
        reloading = BackgroundTasks()
        try:
            while not self._must_restart:
                if changed := await asyncio.to_thread(self._sources.next_change):
                    await reloading.cancel()  # The code that it is loading may never finish.
                    log.info("%s has changed. Reloading.", changed)
                    reloading.spawn(self._reload(executors))
        finally:
            await reloading.cancel()

    async def _reload(self, executors: Executors) -> None:
        try:
            if self._read_settings() != self._settings or not executors.are_isolated:
                self._must_restart = True
                return
            await executors.reload()
        except (CommandError, StartupError) as error:
            log.error("The change is not loaded, and the graphs are served as before. %s", error)
        else:
            log.info("Reloaded. Graphs: %s", ", ".join(executors.graphs))

    def _restart_after_change(self) -> NoReturn:
        say("The server has stopped. It starts again when a file changes.", "yellow")
        while not self._sources.next_change():
            pass
        self._restart()

    def _restart(self) -> NoReturn:
        sys.stdout.flush()
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], self._real_variables)

    def _read_settings(self) -> Settings:
        """With `.env` as it is by now, and without what an earlier one had set."""
        for name in os.environ.keys() - self._real_variables.keys():
            del os.environ[name]
        load_env_file()
        return serving.read_settings(self._options)


class _Sources(DefaultFilter):
    """The project's Python files, its config file and `.env`, watched from now on."""

    def __init__(self, config: Path | None) -> None:
        super().__init__()
        configs = [Path(name).resolve() for name in ([config] if config else CONFIG_NAMES)]
        self._named = [*configs, ENV_FILE.resolve()]
        self._changes = watch(
            *{Path.cwd(), *(path.parent for path in configs if path.parent.is_dir())},
            watch_filter=self,
            rust_timeout=_TICK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        self.next_change()  # The first tick comes once the watch is in place.

    def __call__(self, change: Change, path: str) -> bool:
        is_source = path.endswith(".py") and super().__call__(change, path)
        return is_source or Path(path) in self._named

    def next_change(self) -> str | None:
        """The path of a file that has changed, or None after a tick without any."""
        paths = [path for _, path in next(self._changes)]
        for path in paths:
            # Python would miss an edit that kept the size and came within the same second.
            if path.endswith(".py"):
                Path(cache_from_source(path)).unlink(missing_ok=True)
        return min(paths, default=None)
