"""Embeds the items that were stored before the index, or under another."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from stepwire import CodecError
from stepwire.codec import decode
from stepwire_server.errors import EmbeddingFailed
from stepwire_server.executor.calls import ListStaleItems, SaveEmbeddings
from stepwire_server.executor.embedder import Embedder
from stepwire_server.executor.item_reader import ItemReader, batches
from stepwire_server.json_text import loads
from stepwire_server.model import Embedding, ItemScan, StoredItem

log = logging.getLogger(__name__)

_ITEMS_AT_A_TIME = 64


class Reindexer:
    """An item that can't be embedded, while other texts can, is marked as refused and skipped."""

    def __init__(self, reader: ItemReader, embedder: Embedder, blocked_loop: object = None) -> None:
        self._reader = reader
        self._embedder = embedder
        self._blocked_loop = blocked_loop

    async def run(self, prefix: str, *, with_refused: bool) -> None:
        reader, scan = self._reader, ItemScan(self._reader.owner, prefix, _ITEMS_AT_A_TIME)
        while stale := await reader.call(
            ListStaleItems(scan, self._embedder.id, with_refused, retry=reader.retry)
        ):
            for batch in batches(stale):
                if items := await reader.with_values(batch):
                    bare = [item._replace(value=None) for item in items]
                    embedded = list(zip(bare, await self._embed(items), strict=True))
                    await reader.call(SaveEmbeddings(reader.owner, embedded, retry=reader.retry))
            scan = scan._replace(after=stale[-1].place)

    async def _embed(self, items: Sequence[StoredItem]) -> list[Embedding]:
        try:
            texts = list(map(self._texts_of, items))
            return await self._embedder.embed_items(texts, self._blocked_loop)
        except (EmbeddingFailed, CodecError, TypeError) as error:
            if len(items) > 1:
                return [embedding for item in items for embedding in await self._embed([item])]
            await self._embedder.embed_query("test", self._blocked_loop)  # An outage raises here.
            log.warning("The item %r is not ranked for now. %s", "".join(items[0].name), error)
            return [Embedding(self._embedder.id, None, was_refused=True)]

    def _texts_of(self, item: StoredItem) -> list[str]:
        assert item.value is not None
        return self._embedder.texts_of(decode(item.value), loads(item.fields or b"null"))
