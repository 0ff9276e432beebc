"""A store in this process's memory."""

from __future__ import annotations

import asyncio
import heapq
import math
import threading
from collections.abc import Awaitable, Iterable, Iterator
from datetime import UTC, datetime
from inspect import iscoroutine
from itertools import count, islice
from operator import attrgetter
from typing import Any, NamedTuple

from stepwire.codec import decode, encode
from stepwire.errors import CodecError
from stepwire.store.base import BaseStore
from stepwire.store.matching import matches_filter, select_namespaces
from stepwire.store.ops import (
    GetOp,
    Item,
    Namespace,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    check_op,
)
from stepwire.store.semantic import IndexConfig, Vector, Wait, embed_op, similarity


class _Row(NamedTuple):
    namespace: Namespace
    key: str
    data: bytes
    vectors: list[Vector]
    created_at: datetime
    updated_at: datetime
    serial: int
    """Orders the puts, as a clock can't be trusted to."""

    def fields(self) -> dict[str, Any]:
        return {
            "namespace": self.namespace,
            "key": self.key,
            "value": decode(self.data),
            "created_at": self.created_at,
            "updated_at": self.updated_at,
        }


class InMemoryStore(BaseStore):
    """A thread-safe store that keeps copies of values. With `index`, searches rank by meaning."""

    def __init__(self, *, index: IndexConfig | None = None) -> None:
        if index is not None:
            embed = index.get("embed")
            if not callable(embed) and not hasattr(embed, "embed_documents"):
                raise TypeError(
                    f"index['embed'] must be a function or an embeddings object, got {embed!r}."
                )
        self.index_config = index
        self._lock = threading.Lock()
        self._rows: dict[Namespace, dict[str, _Row]] = {}
        """Each namespace's rows are in the order of their last puts."""
        self._serials = count()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._run(ops, _refuse_to_wait)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        if self.index_config is None:
            return self.batch(ops)
        # Embedding may block, so it gets a thread; an async embedder stays on the caller's loop.
        loop = asyncio.get_running_loop()

        def wait(vectors: Awaitable[Any]) -> Any:
            return asyncio.run_coroutine_threadsafe(asyncio.wait_for(vectors, None), loop).result()

        return await asyncio.to_thread(self._run, ops, wait)

    def _run(self, ops: Iterable[Op], wait: Wait) -> list[Result]:
        # All that can fail comes before the first write, so a batch is applied whole or not at all.
        index = self.index_config
        work = [(op, embed_op(index, op, wait) if index else []) for op in map(check_op, ops)]
        writes = [(op, _encoded(op), vectors) for op, vectors in work if isinstance(op, PutOp)]
        with self._lock:
            results = [self._read(op, vectors) for op, vectors in work]
            for write in writes:
                self._write(*write)
        return results

    def _read(self, op: Op, vectors: list[Vector]) -> Result:
        if isinstance(op, PutOp):
            return None
        if isinstance(op, GetOp):
            row = self._rows.get(op.namespace, {}).get(op.key)
            return None if row is None else Item(**row.fields())
        if isinstance(op, SearchOp):
            return self._search(op, vectors[0] if vectors else None)
        return select_namespaces(self._rows, op)

    def _search(self, op: SearchOp, query: Vector | None) -> list[SearchItem]:
        found: Iterable[tuple[float | None, _Row]] = (
            (None if query is None else similarity(query, row.vectors), row)
            for row in self._rows_under(op.namespace_prefix)
            if not op.filter or matches_filter(decode(row.data), op.filter)
        )
        if query is not None:
            found = sorted(found, key=lambda hit: math.inf if hit[0] is None else -hit[0])
        page = islice(found, op.offset, op.offset + op.limit)
        return [SearchItem(**row.fields(), score=score) for score, row in page]

    def _rows_under(self, prefix: Namespace) -> Iterator[_Row]:
        """Most recently updated first."""
        newest_first = [
            reversed(rows.values())
            for namespace, rows in self._rows.items()
            if namespace[: len(prefix)] == prefix
        ]
        return iter(heapq.merge(*newest_first, key=attrgetter("serial"), reverse=True))

    def _write(self, op: PutOp, data: bytes | None, vectors: list[Vector]) -> None:
        rows = self._rows.setdefault(op.namespace, {})
        if data is None:
            rows.pop(op.key, None)
            if not rows:
                del self._rows[op.namespace]
            return
        now = datetime.now(UTC)
        created_at = rows.pop(op.key).created_at if op.key in rows else now
        rows[op.key] = _Row(
            op.namespace, op.key, data, vectors, created_at, now, next(self._serials)
        )


def _encoded(op: PutOp) -> bytes | None:
    try:
        return None if op.value is None else encode(dict(op.value))
    except CodecError as error:
        raise CodecError(f"Item {op.key!r} of {op.namespace!r}: {error}") from None


def _refuse_to_wait(vectors: Awaitable[Any]) -> None:
    if iscoroutine(vectors):
        vectors.close()
    raise TypeError("This store's embedding function is async: call aput, asearch or abatch.")
