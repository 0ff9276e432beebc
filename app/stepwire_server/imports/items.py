"""Copies a source's items into their owners' stores, with their times.

They come without vectors, so a server whose project has an index embeds them.
"""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from functools import partial
from itertools import islice

from stepwire.store import PutOp, check_op
from stepwire_langgraph.sources import Source, SourceItem
from stepwire_server.executor.store import item_change
from stepwire_server.imports.outcomes import NotImportable, Outcome
from stepwire_server.imports.owners import Owners
from stepwire_server.model import from_moment, now
from stepwire_server.storage.database import Database
from stepwire_server.storage.imports import ImportedItem, store_items

_ITEMS_AT_A_TIME = 200


async def import_items(
    source: Source, owners: Owners, database: Database
) -> AsyncIterator[Outcome]:
    items = source.items()
    while some := list(islice(items, _ITEMS_AT_A_TIME)):
        batch = []
        for item in some:
            if item.expires_at and from_moment(item.expires_at) <= now():
                yield Outcome("expired")
                continue
            try:
                batch.append(_imported(item, owners.of(item.user)))
            except (NotImportable, ValueError, TypeError, RecursionError) as error:
                subject = f"Item {item.key!r} in {'.'.join(item.namespace)!r}"
                yield Outcome.failure(subject, error, ValueError)
        written = await database.write(partial(store_items, imported=batch))
        yield Outcome("imported", written)
        yield Outcome("already here", len(batch) - written)


def _imported(item: SourceItem, owner: str) -> ImportedItem:
    if not isinstance(value := json.loads(item.value), dict):
        raise NotImportable("Its value is not a JSON object.")
    put = check_op(PutOp(item.namespace, item.key, value, ttl=item.ttl_minutes or None))
    assert isinstance(put, PutOp)
    change = item_change(put, owner)
    expires_at = from_moment(item.expires_at) if item.expires_at else None
    if expires_at and not change.ttl:  # `PostgresStore` rounds a time to live to whole minutes.
        change = change._replace(ttl=expires_at - from_moment(item.updated_at))
    return ImportedItem(
        owner, change, from_moment(item.created_at), from_moment(item.updated_at), expires_at
    )
