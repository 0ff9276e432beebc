"""The parameters of every listing, and the page that answers them."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

from fastapi import Query, Response

from stepwire_server.json_text import Fragment, dumps
from stepwire_server.web.rendering import json_response

Limit: TypeAlias = Annotated[
    int, Query(ge=1, le=1000, description="A page also ends once it holds 4 MiB.")
]
Cursor: TypeAlias = Annotated[
    str | None, Query(description="The `next_cursor` of the page before.")
]

_PAGE_BYTES = 4 * 2**20


class Listing:
    """Offer it one item more than the limit, so that it knows whether there is a next page."""

    def __init__(self, name: str, limit: int) -> None:
        self._name = name
        self._limit = limit
        self._items: list[Fragment] = []
        self._size = 0
        self._last_cursor: str | None = None
        self._next_cursor: str | None = None

    def offer(self, item: Any, cursor: str) -> bool:
        """Add the item, unless the page is full. Says which."""
        if len(self._items) == self._limit or self._size >= _PAGE_BYTES:
            self._next_cursor = self._last_cursor
            return False
        text = dumps(item)
        self._items.append(Fragment(text))
        self._size += len(text)
        self._last_cursor = cursor
        return True

    def response(self) -> Response:
        return json_response({self._name: self._items, "next_cursor": self._next_cursor})
