"""Writes results to stdout and all else to stderr, with users' text made harmless."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from dataclasses import is_dataclass
from datetime import datetime
from functools import cache
from typing import Any, TextIO

import click

ABANDONED = 130
"""The exit code of a command that Ctrl-C cuts short, as shells have it."""

# Controls other than tab and newline, marks that reorder text, and surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class CommandError(Exception):
    """The command can't do what was asked. The message names the cause and the fix."""


def inert(text: str) -> str:
    """Spell out what a terminal would act on, the way JSON does, so that JSON stays JSON."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def say(text: str, colour: str | None = None, end: str = "\n") -> None:
    say_in_parts((text, colour), end=end)


def say_in_parts(*parts: tuple[str, str | None], end: str = "\n") -> None:
    """Each part is a text and its colour."""
    sys.stderr.write("".join([_styled(*part) for part in parts]) + end)
    sys.stderr.flush()


def emit(text: str) -> None:
    print(inert(text), file=_stdout(), flush=True)


def reserve_stdout() -> None:
    """Send what graphs and their subprocesses print to stderr, so that pipes get results only."""
    _stdout()
    os.dup2(sys.stderr.fileno(), 1)
    sys.stdout = sys.stderr


def as_json(value: Any, indent: int | None = None) -> str:
    return _encoder(indent).encode(value)


def as_text(value: Any, indent: int | None = None) -> str:
    return value if isinstance(value, str) else as_json(value, indent)


def clipped(text: str, width: int) -> str:
    """On one line of so many characters at most."""
    line = " ".join(inert(text[: 2 * width]).split())
    return line if len(line) <= width and len(text) <= 2 * width else f"{line[: width - 1]}…"


@cache
def width() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def _styled(text: str, colour: str | None) -> str:
    return click.style(inert(text), fg=colour) if colour and _has_colour() else inert(text)


@cache
def _encoder(indent: int | None) -> json.JSONEncoder:
    return json.JSONEncoder(default=_plain, ensure_ascii=False, indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    assert is_dataclass(value)
    return vars(value)


@cache
def _stdout() -> TextIO:
    return os.fdopen(os.dup(1), "w", encoding="utf-8", closefd=False)


@cache
def _has_colour() -> bool:
    wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return wanted and sys.stderr.isatty()
