"""Reads a list from the query, in any of the ways in which the clients write one."""

from __future__ import annotations

from collections.abc import Collection

from fastapi import Request

from stepwire_server.errors import Invalid


def listed(request: Request, name: str, allowed: Collection[str] | None = None) -> list[str]:
    """A repeated key, names with commas between them, or a JSON array of names."""
    given = ",".join(request.query_params.getlist(name))
    names = [bare for item in given.split(",") if (bare := item.strip('[]" '))]
    for item in names:
        if allowed is not None and item not in allowed:
            raise Invalid("invalid_request", f"{name}: {item!r} is none of {list(allowed)}.")
    return names
