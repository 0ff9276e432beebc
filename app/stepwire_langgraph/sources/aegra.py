"""Aegra's database: a `PostgresSaver`, a `PostgresStore`, and a table of threads beside them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from stepwire_langgraph.sources.database import Row, SourceDatabase
from stepwire_langgraph.sources.source import Source, SourceItem, SourceThread, in_utc

ANONYMOUS = "anonymous"
"""The user of an Aegra that asks for no credentials."""

_COLUMNS = ("thread_id", "user_id", "metadata_json", "created_at", "updated_at")
_USERS_NAMESPACE = "users"
"""Aegra keeps what a client stores under this label and the client's user."""


class AegraSource(Source):
    """Checkpoints whose thread is not in its table are left out, since no client can reach them."""

    describes_threads = True
    _THREADS = f"SELECT {', '.join(_COLUMNS)} FROM thread"

    @staticmethod
    def is_in(database: SourceDatabase) -> bool:
        return database.columns("thread").issuperset(_COLUMNS)

    def _thread(self, row: Row) -> SourceThread:
        metadata, created_at = row["metadata_json"] or {}, in_utc(row["created_at"])
        return replace(
            super()._thread(row),
            origin=created_at.isoformat(),
            graph=metadata.get("graph_id"),
            user=row["user_id"],
            metadata=metadata,
            created_at=created_at,
            updated_at=in_utc(row["updated_at"]),
        )

    def _item(self, row: Row) -> SourceItem:
        item = super()._item(row)
        is_scoped = item.namespace[0] == _USERS_NAMESPACE and len(item.namespace) > 1
        # Where nobody logs in, any other name under that label is a node's own idea of a user.
        if is_scoped and self._only_user != ANONYMOUS:
            return item._replace(user=item.namespace[1])
        return item._replace(user=self._only_user)

    @cached_property
    def _only_user(self) -> str | None:
        users = self._database.query("SELECT DISTINCT user_id FROM thread LIMIT 2")
        return users[0]["user_id"] if len(users) == 1 else None
