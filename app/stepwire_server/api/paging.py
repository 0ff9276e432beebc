"""The parameters of every listing."""

from typing import Annotated, TypeAlias

from fastapi import Query

Limit: TypeAlias = Annotated[int, Query(ge=1, le=1000)]
Cursor: TypeAlias = Annotated[
    str | None, Query(description="The `next_cursor` of the page before.")
]
