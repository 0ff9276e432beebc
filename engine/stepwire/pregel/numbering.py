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

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import partial
from hashlib import blake2b
from itertools import chain, count
from pathlib import PurePath
from types import FunctionType, MethodType
from typing import Any
from uuid import UUID

from stepwire.annotations import is_dataclass_or_model
from stepwire.cache import default_cache_key
from stepwire.errors import CodecError
from stepwire.messages.recognition import is_langchain_message

_DEEPEST = 4
_LABELS = (str, int, Enum, PurePath, UUID)
"""The attributes by which an object of any other class is known."""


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


def fingerprint(value: Any, depth: int = _DEEPEST) -> str:
    """Stands for a value's content. What can't be stored counts by its type and its parts."""
    try:
        return default_cache_key(value).hex()
    except (CodecError, RecursionError):
        parts = _parts(value) if depth else ()
        return ascii([type(value).__qualname__, *(fingerprint(part, depth - 1) for part in parts)])


def without_message_ids(value: Any, depth: int = _DEEPEST) -> Any:
    """A graph gives a LangChain message a random id in place, which the next call would see."""
    if depth and type(value) is dict:
        return {key: without_message_ids(item, depth - 1) for key, item in value.items()}
    if depth and type(value) in (list, tuple):
        return [without_message_ids(item, depth - 1) for item in value]
    return value.model_copy(update={"id": None}) if is_langchain_message(value) else value


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        return chain.from_iterable(value.items())
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, FunctionType | type):
        return [value.__qualname__]
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, *value.args, value.keywords
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    fields = [(name, getattr(value, name, None)) for name in names]
    if not is_dataclass_or_model(type(value)):
        # It may be a client, whose pools and buffers differ from one run to the next.
        fields = [(k, v) for k, v in fields if not k.startswith("_") and isinstance(v, _LABELS)]
    return chain.from_iterable(fields)
