"""Reads of the long-term store. Each owner has one of their own, and its values stay encoded."""

from __future__ import annotations

import sqlalchemy as sa

from stepwire_server.model import StoredItem
from stepwire_server.storage.paging import Page
from stepwire_server.storage.tables import items

_ITEMS = sa.select(
    items.c.namespace, items.c.key, items.c.value, items.c.created_at, items.c.updated_at
)
_ITEM = _ITEMS.where(*(column == sa.bindparam(column.name) for column in items.primary_key))


def get_item(connection: sa.Connection, owner: str, path: str, key: str) -> StoredItem | None:
    row = connection.execute(_ITEM, {"owner": owner, "namespace": path, "key": key}).first()
    return StoredItem(*row) if row else None


def list_items(connection: sa.Connection, owner: str, prefix: str, page: Page) -> list[StoredItem]:
    """Most recently updated first."""
    query = _ITEMS.where(items.c.owner == owner)
    if prefix:
        # A path ends in ".", and "/" follows that, so this range is all that has the prefix.
        query = query.where(items.c.namespace >= prefix, items.c.namespace < f"{prefix[:-1]}/")
    query = query.order_by(items.c.updated_at.desc(), items.c.namespace, items.c.key)
    return list(map(StoredItem._make, connection.execute(page.of(query))))


def list_paths(connection: sa.Connection, owner: str) -> list[str]:
    paths = sa.select(items.c.namespace).where(items.c.owner == owner).distinct()
    return list(connection.scalars(paths))
