"""Ranking items by meaning: which texts of a value are embedded, and how vectors compare."""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from inspect import isawaitable
from typing import Any, Required, TypedDict

from stepwire.store.ops import IndexFields, Op, PutOp, SearchOp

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
    if isinstance(op, SearchOp) and op.query:
        return [embed_query(config, op.query, wait)]
    if isinstance(op, PutOp):
        return embed_texts(config, texts_of(config, op.value, op.index), wait)
    return []


def texts_of(config: IndexConfig, value: Mapping[str, Any] | None, index: IndexFields) -> list[str]:
    """Return the texts of a value that are embedded, given the `index` of its put."""
    paths = (config.get("fields") or ["$"]) if index is None else (index or [])
    return [text for path in paths for text in _texts_at(value, _PATH_STEP.findall(path))]


def embed_texts(config: IndexConfig, texts: list[str], wait: Wait) -> list[Vector]:
    """Return a unit vector for each text."""
    embed = config["embed"]
    answer = getattr(embed, "embed_documents", embed)(texts) if texts else []
    vectors = list(map(_unit, wait(answer) if isawaitable(answer) else answer))
    if len(vectors) != len(texts):
        raise ValueError(f"The embedder gave {len(vectors)} vectors for {len(texts)} texts.")
    return vectors


def embed_query(config: IndexConfig, query: str, wait: Wait) -> Vector:
    """Return the unit vector of a query, which some models embed unlike a document."""
    if hasattr(config["embed"], "embed_query"):
        return _unit(config["embed"].embed_query(query))
    return embed_texts(config, [query], wait)[0]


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
