"""Serves in a child process, and replaces it whenever the project's files change."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

from watchfiles import Change, DefaultFilter, watch

from stepwire_server.cli.environment import ENV_FILE, load_env_file
from stepwire_server.cli.serving import announced, read_settings
from stepwire_server.cli.terminal import CommandError, say
from stepwire_server.errors import StartupError
from stepwire_server.graphs.config_file import CONFIG_NAMES
from stepwire_server.settings import Settings

_TICK_MILLISECONDS = 100
_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def serve_and_reload(options: Mapping[str, Any]) -> None:
    server = _Server(options)
    given = server.read_settings().config
    configs = [Path(name).resolve() for name in ([given] if given else CONFIG_NAMES)]
    folders = {Path.cwd(), *(config.parent for config in configs if config.parent.is_dir())}
    try:
        # The first tick comes once the watch is in place, so no edit goes unseen.
        for changes in watch(
            *folders,
            watch_filter=_Sources(*configs, ENV_FILE.resolve()),
            stop_event=server.stopping,
            rust_timeout=_TICK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if changes:
                say(f"{min(path for _, path in changes)} has changed. Restarting.", "yellow")
            if changes or server.is_new:
                server.restart()
            server.report_death()
    finally:
        server.close()


class _Sources(DefaultFilter):
    def __init__(self, *others: Path) -> None:
        super().__init__()
        self._others = others

    def __call__(self, change: Change, path: str) -> bool:
        is_source = path.endswith(".py") and super().__call__(change, path)
        return is_source or Path(path) in self._others


class _Server:
    """The child is in a session of its own, so that it gets each Ctrl-C once, from here.

    It is announced from here too, without a gap. Otherwise a `stepwire run` that came just after
    an edit would take the database for itself, and keep the next child out.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.stopping = Event()
        self.is_new = True
        self._options = options
        self._real_variables = dict(os.environ)
        self._process: subprocess.Popen[bytes] | None = None
        self._announcement = ExitStack()
        self._announced: Settings | None = None
        for number in _STOP_SIGNALS:
            signal.signal(number, self._pass_on)

    def read_settings(self) -> Settings:
        """With `.env` as it is by now."""
        os.environ.clear()
        os.environ.update(self._real_variables)
        load_env_file()
        return read_settings(self._options)

    def restart(self) -> None:
        self._stop()
        self.is_new = False
        if self.stopping.is_set():
            return
        try:
            self._announce(self.read_settings())
        except (CommandError, StartupError) as error:
            say(f"Error: {error}", "red")
            self._await_change()
            return
        given = {f"STEPWIRE_{name.upper()}": str(value) for name, value in self._options.items()}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "stepwire_server", "serve", "--no-announce"],
            env=os.environ | given,
            start_new_session=True,
        )

    def report_death(self) -> None:
        if self._process and self._process.poll() is not None:
            self._await_change()

    def close(self) -> None:
        self._stop()
        self._announce(None)

    def _await_change(self) -> None:
        self.close()
        say("The server has stopped. It starts again when a file changes.", "yellow")

    def _announce(self, settings: Settings | None) -> None:
        if settings != self._announced:
            self._announcement.close()
            if settings:
                self._announcement.enter_context(announced(settings))
            self._announced = settings

    def _stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None

    def _pass_on(self, *_: object) -> None:
        """The first signal ends the watch, and so drains the child. A second one hurries it."""
        if self.stopping.is_set() and self._process:
            self._process.terminate()
        self.stopping.set()
