"""Calls the project's embedder, and checks what it gives."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from inspect import iscoroutine
from itertools import islice
from typing import Any

from stepwire.store import IndexConfig, IndexFields, Vector, embed_query, embed_texts, texts_of
from stepwire_server.errors import EmbeddingFailed
from stepwire_server.graphs.memory_config import StoreIndex
from stepwire_server.model import Embedding
from stepwire_server.vectors import pack_vectors

_THREADS = 64
_TEXTS_AT_A_TIME = 64


class Embedder:
    """A blocking function gets a thread. An async one runs on the graphs' loop, like its clients.

    `blocked_loop` is the event loop that the caller keeps from turning until it has the result.
    """

    def __init__(self, index: StoreIndex, embed: Any, loop: asyncio.AbstractEventLoop) -> None:
        self.id = index.id
        self._index = index
        self._config = IndexConfig(embed=embed, fields=index.fields)
        self._loop = loop
        self._threads = ThreadPoolExecutor(_THREADS, "stepwire-embed")

    def texts_of(self, value: Mapping[str, Any] | None, fields: IndexFields) -> list[str]:
        return texts_of(self._config, value, fields)

    async def embed_items(
        self, items: Sequence[Sequence[str]], blocked_loop: object = None
    ) -> list[Embedding]:
        """Given each item's texts."""
        texts = [text for item in items for text in item]
        vectors: list[Vector] = []
        for start in range(0, len(texts), _TEXTS_AT_A_TIME):
            some = texts[start : start + _TEXTS_AT_A_TIME]
            vectors += await self._call(partial(embed_texts, self._config, some), blocked_loop)
        each = iter(vectors)
        return [Embedding(self.id, pack_vectors(islice(each, len(item)))) for item in items]

    async def embed_query(self, query: str, blocked_loop: object = None) -> Embedding:
        vectors = await self._call(
            lambda wait: [embed_query(self._config, query, wait)], blocked_loop
        )
        return Embedding(self.id, pack_vectors(vectors))

    async def _call(
        self, embed: Callable[[Any], list[Vector]], blocked_loop: object
    ) -> list[Vector]:
        wait = _refuse_to_wait if blocked_loop is self._loop else self._wait

        def checked() -> list[Vector]:
            try:
                return list(map(self._checked, embed(wait)))
            except BaseException as error:  # It is the user's code, and may raise anything.
                raise EmbeddingFailed(self._index.embed, error) from error

        return await asyncio.wrap_future(self._threads.submit(checked))

    def _wait(self, vectors: Awaitable[Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(
            asyncio.wait_for(vectors, None), self._loop
        ).result()

    def _checked(self, vector: Vector) -> Vector:
        if len(vector) != self._index.dims:
            raise ValueError(
                f"It gave a vector of {len(vector)} numbers, and store.index.dims is "
                f"{self._index.dims}."
            )
        if not math.isfinite(sum(vector)):
            raise ValueError("It gave a vector with NaN or infinity in it.")
        return vector


def _refuse_to_wait(vectors: Awaitable[Any]) -> None:
    if iscoroutine(vectors):
        vectors.close()
    raise TypeError("It is async, so an async node must await store.aput, asearch or abatch.")
