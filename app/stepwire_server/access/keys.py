"""API keys. No message quotes a key, or an entry that might be one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from hashlib import sha256

from stepwire_server.errors import StartupError
from stepwire_server.model import Caller

DEFAULT_OWNER = "default"
OWNER_NAME = re.compile(r"[\w.@+-]{1,100}")

# No quotes, which some readers of env files leave in.
_KEY = re.compile(r"[\w.~+/=!#$%&*?@^|:-]{16,}", re.ASCII)


class ApiKeys:
    def __init__(self, entries: Sequence[str]) -> None:
        # By digest, so that the time that a lookup takes says nothing of a key.
        self._callers: dict[bytes, Caller] = {}
        for number, entry in enumerate(entries, 1):
            owner, key = _parse(entry, f"STEPWIRE_API_KEYS, entry {number}")
            if self._callers.setdefault(_digest(key), Caller(owner)).identity != owner:
                raise StartupError(f"STEPWIRE_API_KEYS, entry {number}: Two owners have this key.")

    def caller(self, key: str) -> Caller | None:
        return self._callers.get(_digest(key))


def _parse(entry: str, source: str) -> tuple[str, str]:
    owner, key = map(str.strip, entry.split(":", 1)) if ":" in entry else (DEFAULT_OWNER, entry)
    if not OWNER_NAME.fullmatch(owner):
        raise StartupError(
            f"{source}: Write owner:key, without quotes. An owner is 1 to 100 letters, digits or "
            "any of _.@+-"
        )
    if not _KEY.fullmatch(key):
        raise StartupError(
            f"{source}: A key is 16 or more ASCII characters, without spaces, quotes or brackets. "
            "`openssl rand -hex 32` makes one."
        )
    return owner, key


def _digest(key: str) -> bytes:
    return sha256(key.encode()).digest()
