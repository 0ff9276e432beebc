"""The command that starts a project."""

from __future__ import annotations

import shlex
from importlib.resources import files
from pathlib import Path

from stepwire_server.cli.terminal import CommandError, emit
from stepwire_server.graphs.config_file import CONFIG_NAMES

_CONFIG = """\
{
  "graphs": {
    "announce": "./graph.py:graph"
  }
}
"""
_ENV = """\
# Read by every stepwire command, and seen by your graphs. Real environment variables win.
# OPENAI_API_KEY=
# STEPWIRE_DATABASE_URL=postgresql://user:password@localhost/stepwire
"""
_IGNORED = (".env", "stepwire.db*", "__pycache__/")


def start_project(folder: Path) -> None:
    """Nothing that is there is overwritten."""
    graph = (files("stepwire_server.cli") / "starter.py").read_text(encoding="utf-8")
    essentials = {"stepwire.json": _CONFIG, "graph.py": graph}
    try:
        for name in (*CONFIG_NAMES, *essentials):  # A new config would hide a langgraph.json.
            if (folder / name).exists():
                raise CommandError(f"{folder / name} already exists. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in (essentials | {".env": _ENV}).items():
            if not (folder / name).exists():
                (folder / name).write_text(content, encoding="utf-8")
                emit(f"Wrote {folder / name}")
        _ignore(folder / ".gitignore")
    except OSError as error:
        raise CommandError(f"Can't write {error.filename}: {error.strerror}.") from None
    emit("Try it:")
    if folder.resolve() != Path.cwd():
        emit(f"  cd {shlex.quote(str(folder))}")
    emit("""  stepwire run announce --input '{"topic": "spring"}'""")


def _ignore(file: Path) -> None:
    """Keep secrets and the database out of version control."""
    present = file.read_bytes() if file.exists() else b""
    if missing := [line for line in map(str.encode, _IGNORED) if line not in present.splitlines()]:
        gap = b"\n" if present and not present.endswith(b"\n") else b""
        file.write_bytes(present + gap + b"\n".join(missing) + b"\n")
        emit(f"{'Added to' if present else 'Wrote'} {file}")
