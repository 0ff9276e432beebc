"""Numbers a task's questions, `@task` calls and subgraph calls, alike each time that it runs.

A number is what ties a stored answer, result or checkpoint to the code that it belongs to. The
invariant: it never ties one to other code. Where that can't be told, the number is a new one, and
the question is asked, or the call made, again.

What happens in program order (see `strands`) is counted: 0, 1, 2. Its content may then change from
run to run, as a timestamp does. What happens on other coroutines and threads has no order to count
in, so its number is a digest of its content:

    await asyncio.gather(ask("refund"), ask("delete"))

The first run shows "refund", under the digest of that text. On the resume "delete" happens to ask
first. It has another digest, for which there is no answer, so it is shown in its turn.
"""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import blake2b
from itertools import count
from typing import Any

from stepwire.annotations import is_dataclass_or_model
from stepwire.cache import default_cache_key
from stepwire.errors import CodecError
from stepwire.messages import is_message, message_to_wire

_DEEPEST = 4


class Numbering:
    """Of one attempt. Its methods are safe from any thread."""

    def __init__(self) -> None:
        self._counters: dict[str, count[int]] = {}

    def next(self, kind: str) -> int:
        return next(self._counters.get(kind) or self._counters.setdefault(kind, count()))

    def of(self, identity: str) -> int:
        """A number that is as good as unique to an identity, and to each repetition of it."""
        text = f"{identity}{self.next(identity) + 1}"
        return int.from_bytes(blake2b(text.encode(), digest_size=6).digest())


def without_message_ids(value: Any, depth: int = _DEEPEST) -> Any:
    """A message that is made anew each time that its node runs may be given a random id."""
    if is_message(value):
        return {key: item for key, item in message_to_wire(value).items() if key != "id"}
    if depth and type(value) is dict:
        return {key: without_message_ids(item, depth - 1) for key, item in value.items()}
    if depth and type(value) in (list, tuple):
        return type(value)(without_message_ids(item, depth - 1) for item in value)
    return value


def fingerprint(value: Any, depth: int = _DEEPEST) -> str:
    """Stands for a value's content. A part that can't be stored counts by its type alone."""
    try:
        return default_cache_key(value).hex()
    except (CodecError, RecursionError):
        parts: Any = ()
        if depth and isinstance(value, Mapping | list | tuple):
            parts = value.items() if isinstance(value, Mapping) else value
        elif depth and is_dataclass_or_model(type(value)):
            parts = getattr(value, "__dict__", {}).items()
        return ascii([type(value).__qualname__, *(fingerprint(part, depth - 1) for part in parts)])
