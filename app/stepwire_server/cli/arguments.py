"""Reads the values that are given on the command line or typed at a question."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from stepwire_server.cli.terminal import CommandError


def read_json(option: str, argument: str) -> Any:
    """The argument is JSON, `@file`, or `-` for stdin."""
    if argument in ("-", "@-"):
        return _parse("stdin", sys.stdin.buffer.read())
    if not argument.startswith("@"):
        return _parse(option, argument)
    try:
        content = Path(argument[1:]).expanduser().read_bytes()
    except OSError as error:
        raise CommandError(f"Can't read {argument[1:]!r} for {option}: {error.strerror}.") from None
    return _parse(argument[1:], content)


def read_object(option: str, argument: str | None) -> dict[str, Any]:
    value = {} if argument is None else read_json(option, argument)
    if not isinstance(value, dict):
        raise CommandError(f"{option} must be a JSON object.")
    return value


def read_input(argument: str | None) -> Any:
    """Without an argument: whatever is piped in, or else an empty object."""
    if argument is not None:
        return read_json("--input", argument)
    piped = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read()
    return _parse("stdin", piped) if piped.strip() else {}


def read_answer(text: str) -> Any:
    """JSON if it is JSON, and otherwise text. What starts like an object was meant as one."""
    try:
        return _parse("The answer", text)
    except CommandError:
        if text.lstrip().startswith("{"):
            raise
        return text


def _parse(source: str, text: str | bytes) -> Any:
    from stepwire_server.graphs.config_file import without_repeats

    try:
        return json.loads(text, parse_constant=_refuse, object_pairs_hook=without_repeats)
    except UnicodeDecodeError:
        raise CommandError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise CommandError(f"{source} is nested too deeply.") from None
    except ValueError as error:
        raise CommandError(f"{source} is not valid JSON: {error}.") from None


def _refuse(constant: str) -> None:
    raise ValueError(f"JSON has no {constant}")
