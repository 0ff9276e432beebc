"""Serves in a child process, and replaces it whenever the project's files change."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from threading import Event
from typing import Any

from watchfiles import Change, DefaultFilter, watch

from stepwire_server.cli.env_file import ENV_FILE, load_env_file
from stepwire_server.cli.hosting import read_settings
from stepwire_server.cli.terminal import say

_TICK_MILLISECONDS = 100
_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def serve_and_reload(options: Mapping[str, Any]) -> None:
    # Taken before `.env` is read, so that each child sees that file as it is by then.
    server = _Server(
        {**os.environ} | {f"STEPWIRE_{name.upper()}": str(value) for name, value in options.items()}
    )
    load_env_file()
    config = (read_settings(options).config or Path("stepwire.json")).resolve()
    folders = {Path.cwd(), config.parent} if config.parent.is_dir() else {Path.cwd()}
    try:
        # The first tick comes once the watch is in place, so no edit goes unseen.
        for changes in watch(
            *folders,
            watch_filter=_Sources(config, ENV_FILE.resolve()),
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
        server.stop()


class _Sources(DefaultFilter):
    def __init__(self, *others: Path) -> None:
        super().__init__()
        self._others = others

    def __call__(self, change: Change, path: str) -> bool:
        is_source = path.endswith(".py") and super().__call__(change, path)
        return is_source or Path(path) in self._others


class _Server:
    """The child is in a session of its own, so that it gets each Ctrl-C once, from here."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.stopping = Event()
        self.is_new = True
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None
        for number in _STOP_SIGNALS:
            signal.signal(number, self._pass_on)

    def restart(self) -> None:
        self.stop()
        self.is_new = False
        if not self.stopping.is_set():
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "stepwire_server", "serve"],
                env=self._environment,
                start_new_session=True,
            )

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None

    def report_death(self) -> None:
        if self._process and self._process.poll() is not None:
            self._process = None
            say("The server has stopped. It starts again when a file changes.", "yellow")

    def _pass_on(self, *_: object) -> None:
        """The first signal ends the watch, and so drains the child. A second one hurries it."""
        if self.stopping.is_set() and self._process:
            self._process.terminate()
        self.stopping.set()
