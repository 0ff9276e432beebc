"""Reads one owner's items from the server, a bounded amount at a time.

A listing gives many items, but only the small values. The others are fetched as they are reached.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator, Sequence

from stepwire_server.executor.calls import GetItems, ListItems
from stepwire_server.executor.link import Link
from stepwire_server.model import Embedding, ItemPlace, ItemScan, StoredItem

BATCH_BYTES = 4 * 2**20
_BATCH_ITEMS = 500
_LONGEST_LISTING = 8000


class ItemReader:
    """Use it on the link's thread."""

    def __init__(self, link: Link, owner: str, *, retry: bool) -> None:
        self.call = link.channel.call
        self.owner = owner
        self.retry = retry

    async def listed(
        self,
        prefix: str,
        query: Embedding | str | None,
        after: ItemPlace | None,
        offset: int,
        expected: int,
    ) -> AsyncGenerator[StoredItem]:
        """In a search's order, with their values. `expected` is how many the caller may take."""
        limit = expected
        while True:
            scan = ItemScan(self.owner, prefix, min(limit, _LONGEST_LISTING), after)
            page = await self.call(ListItems(scan, query, offset, retry=self.retry))
            for batch in batches(page):
                for item in await self.with_values(batch):
                    yield item
            if len(page) < scan.limit:
                return
            # Each listing goes through all the items, so they grow quickly.
            limit, after, offset = scan.limit * 4, page[-1].place, 0

    async def with_values(self, batch: Sequence[StoredItem]) -> list[StoredItem]:
        """An item that has been deleted since it was listed is left out."""
        names = [item.name for item in batch if item.value is None]
        found = await self.call(GetItems(self.owner, names, retry=self.retry)) if names else ()
        fetched = {item.name: item for item in found}
        return [
            item._replace(value=fetched[item.name].value) if item.value is None else item
            for item in batch
            if item.value is not None or item.name in fetched
        ]


def batches(items: Sequence[StoredItem]) -> Iterator[Sequence[StoredItem]]:
    """Runs of items whose values may be in memory together."""
    start = size = 0
    for end, item in enumerate(items, start=1):
        size += item.size
        if size >= BATCH_BYTES or end - start == _BATCH_ITEMS or end == len(items):
            yield items[start:end]
            start, size = end, 0
