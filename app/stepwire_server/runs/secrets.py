"""Erases the secrets in a run's `configurable` and `context`, which are known by their names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stepwire_server.model import RunOptions

ERASED = "<erased by Stepwire>"
"""Takes a secret's place, so that a run which would inherit it can ask for it by name."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET = re.compile(
    r"""
    \b(pass(word|wd|phrase)|pwd|secret|bearer|authorization|credential|cookie|jwt|dsn)s?\b
    | (api|access|auth|refresh|private|signing) \ ? (key|token)s?\b
    | \bconnection\ string\b
    | \b(auth|token)\ (header|value)s?$
    | \b(token|keys?|auth)$
    """,
    re.VERBOSE,
)
_HARMLESS = re.compile(
    r"""
    ^keys?$
    | \b(sort|partition|primary|foreign|cache|idempotency|group|row|range|object|public
        |input|output|state|memory|messages?|prompt)\ keys?$
    | \b(page|next|continuation|stop|start|end|eos|bos|pad|max|per)\ token$
    | \b(url|uri|endpoint|(?<!secret\ )id|name|type|path|file)$
    """,
    re.VERBOSE,
)
_URL_WITH_PASSWORD = re.compile(r"[\w+]{1,30}://[^/@:\s]{0,200}:[^/@\s]{1,500}@")


@lru_cache(maxsize=1024)
def marks_a_secret(name: str) -> bool:
    words = " ".join(_WORD.findall(name)).lower()
    return bool(_SECRET.search(words)) and not _HARMLESS.search(words)


def without_secrets(options: bytes) -> bytes | None:
    """Encoded options as they may be kept for good, or None if that is as they are."""
    given = RunOptions.decoded(options)
    if not (given.configurable or given.context) or RunOptions.are_newer(options):
        return None
    erased = replace(given, configurable=_erase(given.configurable), context=_erase(given.context))
    return None if erased == given else erased.encoded()


def erased_names(options: RunOptions) -> list[str]:
    """As a request would spell them."""
    values = {"config.configurable": options.configurable, "context": options.context}
    return list(_erased_paths(values))


def _erase(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: ERASED if _is_secret(name, item) else _erase(item) for name, item in value.items()
        }
    return list(map(_erase, value)) if isinstance(value, list) else value


def _is_secret(name: str, value: Any) -> bool:
    """A flag or a number, as in `use_bearer`, is none. Only a name's end is looked at."""
    if isinstance(value, str) and _URL_WITH_PASSWORD.match(value):
        return True
    return isinstance(value, str | list | dict) and bool(value) and marks_a_secret(name[-100:])


def _erased_paths(value: Any, *path: str) -> Iterator[str]:
    if value == ERASED:
        yield ".".join(path)
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _erased_paths(item, *path, str(name))
