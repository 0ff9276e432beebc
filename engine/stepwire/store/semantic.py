"""Ranking items by meaning: which texts of a value are embedded, and how vectors compare."""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from inspect import isawaitable
from typing import Any, Required, TypedDict

from stepwire.store.ops import Op, PutOp, SearchOp

Vector = Sequence[float]
Wait = Callable[[Awaitable[Any]], Any]
"""Blocks until an async embedding function has answered."""

_PATH_STEP = re.compile(r"\{[^}]*\}|[^.\[\]]+")
_POSITION = re.compile(r"-?\d+")


class IndexConfig(TypedDict, total=False):
    """How a store embeds its items."""

    embed: Required[Any]
    """A function, sync or async, from a list of texts to their vectors; or LangChain embeddings."""
    dims: int
    fields: list[str] | None
    """Paths such as `title`, `parts[*].text` or `{title,body}`. The default is the whole value."""


def embed_op(config: IndexConfig, op: Op, wait: Wait) -> list[Vector]:
    """Return the unit vectors of a write's texts, or of a search's query."""
    embed = config["embed"]
    if isinstance(op, SearchOp) and op.query:
        if hasattr(embed, "embed_query"):
            return [_unit(embed.embed_query(op.query))]
        texts = [op.query]
    elif isinstance(op, PutOp) and op.value is not None and op.index is not False:
        paths = op.index or config.get("fields") or ["$"]
        texts = [text for path in paths for text in _texts_at(op.value, _PATH_STEP.findall(path))]
    else:
        return []
    vectors = getattr(embed, "embed_documents", embed)(texts) if texts else []
    return list(map(_unit, wait(vectors) if isawaitable(vectors) else vectors))


def similarity(query: Vector, vectors: Sequence[Vector]) -> float | None:
    """Return the cosine between a query and the nearest of an item's vectors, if it has any."""
    return max((sum(map(operator.mul, query, vector)) for vector in vectors), default=None)


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector) or 1.0
    return [float(part) / length for part in vector]


def _texts_at(value: Any, steps: list[str]) -> Iterator[str]:
    if value is None:
        return
    if not steps or steps == ["$"]:
        is_document = isinstance(value, Mapping | list | tuple)
        yield (
            json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
            if is_document
            else str(value)
        )
    elif steps[0].startswith("{"):
        for path in steps[0][1:-1].split(","):
            yield from _texts_at(value, _PATH_STEP.findall(path.strip()) + steps[1:])
    else:
        for child in _children(value, steps[0]):
            yield from _texts_at(child, steps[1:])


def _children(value: Any, step: str) -> Sequence[Any]:
    if isinstance(value, Mapping):
        return list(value.values()) if step == "*" else [value.get(step)]
    if isinstance(value, list | tuple):
        if step == "*":
            return value
        if _POSITION.fullmatch(step) and -len(value) <= int(step) < len(value):
            return [value[int(step)]]
    return []
