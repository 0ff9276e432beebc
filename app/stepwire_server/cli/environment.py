"""Reads `.env` into the environment, where settings and graphs both find it."""

from __future__ import annotations

import os
from pathlib import Path

from stepwire_server.cli.terminal import CommandError
from stepwire_server.graphs.env_file import read_env_file

ENV_FILE = Path(".env")


def load_env_file() -> None:
    """Variables that are already set win."""
    for name, value in read_env_file(ENV_FILE).items():
        try:
            os.environ.setdefault(name, value)
        except UnicodeEncodeError:
            raise CommandError(
                f"{name} in {ENV_FILE} has characters that this locale lacks. Set PYTHONUTF8=1."
            ) from None
