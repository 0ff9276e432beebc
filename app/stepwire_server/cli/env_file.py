"""Reads `.env` into the environment, where settings and graphs both find it."""

from __future__ import annotations

from io import StringIO
from pathlib import Path

from dotenv import load_dotenv
from dotenv.parser import parse_stream

from stepwire_server.cli.terminal import CommandError

ENV_FILE = Path(".env")


def load_env_file() -> None:
    """Variables that are already set win. Errors quote no line, since lines hold secrets."""
    try:
        text = ENV_FILE.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):  # A virtual environment may have this name.
        return
    except OSError as error:
        raise CommandError(f"Can't read {ENV_FILE}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise CommandError(f"{ENV_FILE} is not UTF-8 text. Save it as UTF-8.")
    # By itself dotenv skips a bad line, and that line may be the one that names the database.
    for entry in parse_stream(StringIO(text)):
        source, first_line = entry.original
        if entry.error or (entry.key and (entry.value is None or not entry.key.isprintable())):
            line = first_line + source.removesuffix(source.lstrip()).count("\n")
            raise CommandError(f"Line {line} of {ENV_FILE} is not NAME=value.")
    load_dotenv(stream=StringIO(text))
