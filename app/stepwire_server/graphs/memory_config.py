"""The keys `store` and `checkpointer` of a config file. Their times are in minutes."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple, get_args

from stepwire.store import LONGEST_TTL, is_ttl
from stepwire_server.errors import StartupError
from stepwire_server.model import ThreadTtl, TtlStrategy, from_minutes

_MOST_DIMS = 16_000
"""The most that pgvector takes."""


@dataclass(frozen=True)
class StoreIndex:
    embed: str
    dims: int
    fields: list[str] | None = None

    @property
    def id(self) -> str:
        """It is stored with each item, whose vectors are made again when it changes."""
        described = json.dumps([self.embed, self.dims, sorted(self.fields or ["$"])])
        return sha256(described.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class StoreTtl:
    default_ttl: float | None = None
    refresh_on_read: bool = True
    sweep_interval_minutes: float = 5


@dataclass(frozen=True)
class CheckpointerTtl:
    default_ttl: float | None = None
    strategy: TtlStrategy = "delete"
    sweep_interval_minutes: float = 5

    @property
    def default(self) -> ThreadTtl | None:
        minutes = self.default_ttl
        return ThreadTtl(from_minutes(minutes), self.strategy) if minutes else None


@dataclass(frozen=True)
class MemoryConfig:
    index: StoreIndex | None = None
    store_ttl: StoreTtl = StoreTtl()
    checkpointer_ttl: CheckpointerTtl = CheckpointerTtl()


class _Rule(NamedTuple):
    wanted: str
    allows: Callable[[Any], object]
    is_required: bool = False


_ANYTHING = _Rule("anything", lambda _: True)
_FLAG = _Rule("true or false", lambda value: isinstance(value, bool))
_MINUTES = _Rule(f"a number of minutes above 0, and at most {LONGEST_TTL:,}", is_ttl)

_STORE = dict.fromkeys(("index", "ttl", "path"), _ANYTHING)
_CHECKPOINTER = dict.fromkeys(("ttl", "path", "serde", "backend"), _ANYTHING)
_INDEX = {
    "embed": _Rule(
        '"./file.py:function" or "provider:model"',
        lambda value: isinstance(value, str) and ":" in value,
        is_required=True,
    ),
    "dims": _Rule(
        f"the length of the embedder's vectors, a whole number from 1 to {_MOST_DIMS:,}",
        lambda value: type(value) is int and 1 <= value <= _MOST_DIMS,
        is_required=True,
    ),
    "fields": _Rule(
        'a list of paths, as in ["text"]',
        lambda value: (
            isinstance(value, list)
            and all(isinstance(path, str) and path and path == path.strip() for path in value)
        ),
    ),
}
_TTL = {"default_ttl": _MINUTES, "sweep_interval_minutes": _MINUTES}
_STORE_TTL = _TTL | {"refresh_on_read": _FLAG, "omit_expired": _FLAG}
_CHECKPOINTER_TTL = _TTL | {
    "strategy": _Rule('"delete" or "keep_latest"', lambda value: value in get_args(TtlStrategy)),
    "sweep_limit": _Rule("a whole number above 0", lambda value: type(value) is int and value > 0),
}


def read_memory_config(content: Mapping[str, Any]) -> MemoryConfig:
    store = _checked("store", content.get("store"), _STORE)
    checkpointer = _checked("checkpointer", content.get("checkpointer"), _CHECKPOINTER)
    index = _checked("store.index", store.get("index"), _INDEX)
    store_ttl = _checked("store.ttl", store.get("ttl"), _STORE_TTL)
    store_ttl.pop("omit_expired", None)  # An expired item is never read.
    thread_ttl = _checked("checkpointer.ttl", checkpointer.get("ttl"), _CHECKPOINTER_TTL)
    thread_ttl.pop("sweep_limit", None)  # A sweep works in small batches until it is done.
    return MemoryConfig(
        StoreIndex(**index) if index else None, StoreTtl(**store_ttl), CheckpointerTtl(**thread_ttl)
    )


def _checked(name: str, given: Any, rules: Mapping[str, _Rule]) -> dict[str, Any]:
    """The items of the object under that name. Null counts as absent."""
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise StartupError(f'"{name}" must be an object, not {given!r}.')
    for key in given:
        if key not in rules:
            raise StartupError(f'"{name}.{key}" is unknown. The keys there are {list(rules)}.')
    for key, rule in rules.items():
        value = given.get(key)
        if rule.is_required if value is None else not rule.allows(value):
            found = "missing" if value is None else repr(value)
            raise StartupError(f'"{name}.{key}" must be {rule.wanted}, and is {found}.')
    return {key: value for key, value in given.items() if value is not None}
