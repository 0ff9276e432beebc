"""Reads of the long-term store. Each owner has one of their own, and its values stay encoded.

No read finds an item that has expired, whether or not it has been deleted yet.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import sqlalchemy as sa

from stepwire_server.model import ItemName, ItemPlace, ItemScan, StoredItem, now
from stepwire_server.storage.tables import ITEM_VERSION, item_details, items

ItemSelect: TypeAlias = "sa.Select[*tuple[Any, ...]]"

ARE_ITS_DETAILS = sa.and_(*(items.c[name] == item_details.c[name] for name in ITEM_VERSION))
WITH_DETAILS = items.outerjoin(item_details, ARE_ITS_DETAILS)

_NAME = items.c.namespace, items.c.key
_VALUE_BYTES = 4 * 2**20
"""The most that the values in a listing add up to."""

_IS_READABLE = (items.c.owner == sa.bindparam("owner")) & (
    item_details.c.expires_at.is_(None) | (item_details.c.expires_at > sa.bindparam("now"))
)
_ABOUT = (
    *_NAME,
    items.c.created_at,
    items.c.updated_at,
    item_details.c.ttl,
    item_details.c.fields,
    sa.func.length(items.c.value),
)
_ITEM = (
    sa.select(*_ABOUT, items.c.value)
    .select_from(WITH_DETAILS)
    .where(_IS_READABLE, *(column == sa.bindparam(column.name) for column in _NAME))
)
_IN_NAMESPACE = (
    sa.select(*_ABOUT, items.c.value)
    .select_from(WITH_DETAILS)
    .where(
        _IS_READABLE,
        items.c.namespace == sa.bindparam("namespace"),
        items.c.key.in_(sa.bindparam("keys", expanding=True)),
    )
)


def get_item(connection: sa.Connection, owner: str, path: str, key: str) -> StoredItem | None:
    wanted = {"owner": owner, "now": now(), "namespace": path, "key": key}
    row = connection.execute(_ITEM, wanted).first()
    return StoredItem(*row) if row else None


def get_items(connection: sa.Connection, owner: str, names: Sequence[ItemName]) -> list[StoredItem]:
    """In any order. A query for each namespace, since SQLite uses no index for a list of pairs."""
    keys: dict[str, list[str]] = {}
    for path, key in names:
        keys.setdefault(path, []).append(key)
    wanted = {"owner": owner, "now": now()}
    return [
        StoredItem(*row)
        for path in keys
        for row in connection.execute(
            _IN_NAMESPACE, wanted | {"namespace": path, "keys": keys[path]}
        )
    ]


def list_items(connection: sa.Connection, scan: ItemScan, offset: int = 0) -> list[StoredItem]:
    """Most recently updated first."""
    query = _newest_first(has_prefix=bool(scan.prefix), has_start=scan.after is not None)
    rows = connection.execute(query, parameters(scan) | {"offset": offset})
    return [StoredItem(*row) for row in rows]


def list_paths(connection: sa.Connection, owner: str) -> list[str]:
    paths = sa.select(items.c.namespace).select_from(WITH_DETAILS).where(_IS_READABLE).distinct()
    return list(connection.scalars(paths, {"owner": owner, "now": now()}))


def by_place(*distance: Any, has_prefix: bool, has_start: bool) -> ItemSelect:
    """Selects a scan's items, given its `parameters`. Without a `distance`, all are equally far."""
    query = _listing(has_prefix=has_prefix, has_values=True).add_columns(*distance)
    if has_prefix:
        query = query.where(items.c.namespace >= sa.bindparam("prefix"))
    order = (*distance, -items.c.updated_at, *_NAME)
    return (query.where(_follows_start(order)) if has_start else query).order_by(*order)


def by_name(*, has_prefix: bool, has_start: bool, has_values: bool = True) -> ItemSelect:
    """Like `by_place`, in the index's order. With one lower bound, the index is entered there."""
    start = _follows_start(_NAME) if has_start else items.c.namespace >= sa.bindparam("prefix")
    return _listing(has_prefix=has_prefix, has_values=has_values).where(start).order_by(*_NAME)


def parameters(scan: ItemScan) -> dict[str, Any]:
    after = scan.after._asdict() if scan.after else {}
    return {
        "owner": scan.owner,
        "now": now(),
        # A path ends in ".", and "/" follows that, so this range is all that has the prefix.
        "prefix": scan.prefix,
        "prefix_end": f"{scan.prefix[:-1]}/",
        "limit": scan.limit,
        "value_bytes": _VALUE_BYTES // scan.limit,
        **{f"after_{name}": part for name, part in after.items()},
    }


def if_at_most(column: sa.Column[bytes], size: Any) -> sa.ColumnElement[bytes]:
    """The column's value, or null if it has more bytes than that."""
    return sa.case((sa.func.length(column) <= size, column))


def _listing(*, has_prefix: bool, has_values: bool) -> ItemSelect:
    """The fields of a `StoredItem`, up to the prefix's end. A value comes along only if small."""
    value = if_at_most(items.c.value, sa.bindparam("value_bytes")) if has_values else sa.null()
    query = sa.select(*_ABOUT, value).select_from(WITH_DETAILS).where(_IS_READABLE)
    query = query.limit(sa.bindparam("limit"))
    return query.where(items.c.namespace < sa.bindparam("prefix_end")) if has_prefix else query


def _follows_start(order: Sequence[Any]) -> sa.ColumnElement[bool]:
    """`order` stands for the last fields of an `ItemPlace`."""
    fields = zip(ItemPlace._fields[-len(order) :], order, strict=True)
    start = (sa.bindparam(f"after_{name}", type_=column.type) for name, column in fields)
    return sa.tuple_(*order) > sa.tuple_(*start)


@cache
def _newest_first(*, has_prefix: bool, has_start: bool) -> ItemSelect:
    return by_place(has_prefix=has_prefix, has_start=has_start).offset(sa.bindparam("offset"))
