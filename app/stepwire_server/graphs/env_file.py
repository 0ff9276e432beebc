"""Reads a file of environment variables."""

from __future__ import annotations

from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from stepwire_server.errors import StartupError


def read_env_file(path: Path) -> dict[str, str]:
    """A missing file sets nothing. Errors quote no line, since lines hold secrets."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):  # A virtual environment may have this name.
        return {}
    except OSError as error:
        raise StartupError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise StartupError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    # By itself dotenv skips a bad line, and that line may be the one that names the database.
    for entry in parse_stream(StringIO(text)):
        source, first_line = entry.original
        if entry.error or (entry.key and (entry.value is None or not entry.key.isprintable())):
            line = first_line + source.removesuffix(source.lstrip()).count("\n")
            raise StartupError(f"Line {line} of {path} is not NAME=value.")
    return {name: value or "" for name, value in dotenv_values(stream=StringIO(text)).items()}
