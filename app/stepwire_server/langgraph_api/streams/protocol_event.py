"""The events of the event protocol before they are numbered."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

Namespace: TypeAlias = tuple[str, ...]


class ProtocolEvent(NamedTuple):
    method: str
    ns: Namespace
    data: Any
    """If it is an `Event`, that is translated only once somebody wants it."""
    node: str | None = None
