"""What a store is asked, and what it answers."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, cast

from stepwire.errors import StepwireError

Namespace = tuple[str, ...]
IndexFields = Literal[False] | list[str] | None
"""The paths of a value to embed: these, the store's own (`None`), or none (`False`)."""
LONGEST_TTL = 10**8
"""In minutes: about 190 years."""


class InvalidNamespaceError(StepwireError, ValueError):
    """A namespace is not a tuple of non-empty labels without periods."""


@dataclass(kw_only=True)
class Item:
    """A stored document."""

    namespace: Namespace
    key: str
    value: builtins.dict[str, Any]
    created_at: datetime
    updated_at: datetime

    def __hash__(self) -> int:
        return hash((self.namespace, self.key))

    def dict(self) -> builtins.dict[str, Any]:
        """Return the fields, with the namespace as a list and the times as text."""
        return vars(self) | {
            "namespace": list(self.namespace),
            "created_at": self.created_at.isoformat(),
            "updated_at": self.updated_at.isoformat(),
        }


@dataclass(kw_only=True, eq=False)
class SearchItem(Item):
    """A document that a search found, with its similarity to the query if it was ranked."""

    score: float | None = None


class GetOp(NamedTuple):
    """Read one item."""

    namespace: Namespace
    key: str
    refresh_ttl: bool = True


class PutOp(NamedTuple):
    """Write one item, or delete it if `value` is `None`."""

    namespace: Namespace
    key: str
    value: Mapping[str, Any] | None
    index: IndexFields = None  # type: ignore[assignment]  # It hides `tuple.index`.
    ttl: float | None = None
    """In minutes. With `None`, the item never expires."""


class SearchOp(NamedTuple):
    """Find the items under a namespace prefix."""

    namespace_prefix: Namespace
    filter: dict[str, Any] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


class MatchCondition(NamedTuple):
    """The labels that a namespace starts or ends with. `"*"` stands for any one label."""

    match_type: Literal["prefix", "suffix"]
    path: Namespace


class ListNamespacesOp(NamedTuple):
    """List the namespaces that hold items."""

    match_conditions: tuple[MatchCondition, ...] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


Op = GetOp | PutOp | SearchOp | ListNamespacesOp
Result = Item | list[SearchItem] | list[Namespace] | None


def check_op(op: Op) -> Op:
    """Refuse a malformed operation. Return it with a tuple for its namespace and a string key."""
    if isinstance(op, GetOp):
        return GetOp(_checked_namespace(op.namespace), str(op.key), op.refresh_ttl)
    if isinstance(op, PutOp):
        if not op.namespace:
            raise InvalidNamespaceError("Namespace cannot be empty.")
        if not isinstance(op.value, Mapping | None):
            raise TypeError(f"An item's value must be a dict, not {type(op.value).__name__}.")
        if op.ttl is not None and not is_ttl(op.ttl):
            raise ValueError(
                f"ttl is in minutes, above 0 and at most {LONGEST_TTL:,}, got {op.ttl!r}."
            )
        namespace, index = _checked_namespace(op.namespace), _checked_index(op.index)
        return PutOp(namespace, str(op.key), op.value, index, op.ttl)
    if not isinstance(op, SearchOp | ListNamespacesOp):
        raise TypeError(f"A store can't run a {type(op).__name__}.")
    if op.limit < 0 or op.offset < 0:
        raise ValueError(f"limit and offset can't be negative, got {op.limit} and {op.offset}.")
    if isinstance(op, SearchOp):
        return op._replace(namespace_prefix=_checked_namespace(op.namespace_prefix))
    for condition in op.match_conditions or ():
        _checked_namespace(condition.path)
    return op


def is_ttl(minutes: object) -> bool:
    """Tell whether this can be a time to live."""
    is_number = isinstance(minutes, int | float) and not isinstance(minutes, bool)
    return is_number and 0 < cast(float, minutes) <= LONGEST_TTL


def _checked_index(index: object) -> IndexFields:
    if index is None or isinstance(index, bool):
        return False if index is False else None
    if not isinstance(index, list | tuple) or not all(isinstance(path, str) for path in index):
        raise TypeError(f'index must be False or a list of paths, such as ["text"], not {index!r}.')
    return list(index)


def _checked_namespace(namespace: Namespace) -> Namespace:
    if not isinstance(namespace, tuple | list):
        raise InvalidNamespaceError(
            f"A namespace is a tuple of labels, such as ({namespace!r},), not {namespace!r}."
        )
    for label in namespace:
        if not isinstance(label, str) or not label or "." in label:
            raise InvalidNamespaceError(
                f"Invalid namespace label {label!r} in {namespace!r}. "
                "Labels are non-empty strings, and cannot contain periods."
            )
    return tuple(namespace)
