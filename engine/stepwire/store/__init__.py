"""Long-term memory: documents kept by namespace and key, shared between threads."""

from stepwire.store.base import BaseStore, TTLConfig
from stepwire.store.matching import matches_filter, select_namespaces
from stepwire.store.memory import InMemoryStore
from stepwire.store.ops import (
    LONGEST_TTL,
    GetOp,
    IndexFields,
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
    is_ttl,
)
from stepwire.store.semantic import IndexConfig, Vector, embed_query, embed_texts, texts_of

__all__ = [
    "LONGEST_TTL",
    "BaseStore",
    "GetOp",
    "InMemoryStore",
    "IndexConfig",
    "IndexFields",
    "InvalidNamespaceError",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "Op",
    "PutOp",
    "Result",
    "SearchItem",
    "SearchOp",
    "TTLConfig",
    "Vector",
    "check_op",
    "embed_query",
    "embed_texts",
    "is_ttl",
    "matches_filter",
    "select_namespaces",
    "texts_of",
]
