"""Long-term memory: documents kept by namespace and key, shared between threads."""

from stepwire.store.base import BaseStore
from stepwire.store.matching import matches_filter, select_namespaces
from stepwire.store.memory import InMemoryStore
from stepwire.store.ops import (
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    check_op,
)
from stepwire.store.semantic import IndexConfig

__all__ = [
    "BaseStore",
    "GetOp",
    "InMemoryStore",
    "IndexConfig",
    "InvalidNamespaceError",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "Op",
    "PutOp",
    "Result",
    "SearchItem",
    "SearchOp",
    "check_op",
    "matches_filter",
    "select_namespaces",
]
