"""Owners' names. Each source has a prefix, so that a user can't take another source's name.

An API key's owner has no prefix, and no colon. The service keeps `stepwire:` for itself.
"""

from __future__ import annotations

from typing import Literal

LONGEST_NAME = 255


def identity(source: Literal["jwt", "app"], name: object) -> str | None:
    """None if the name is not one that the database can keep and index."""
    text = str(name) if type(name) is int else name
    if isinstance(text, str) and 0 < len(text) <= LONGEST_NAME and text.isprintable():
        return f"{source}:{text}"
    return None
