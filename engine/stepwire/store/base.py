"""The interface of a store: every call is one operation, run as a batch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypedDict, TypeVar, cast

from stepwire.constants import MISSING, Missing
from stepwire.store.ops import (
    GetOp,
    IndexFields,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Namespace,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    check_op,
)

P = ParamSpec("P")
R = TypeVar("R")


class TTLConfig(TypedDict, total=False):
    """What a store that supports a time to live does for a call that doesn't say."""

    default_ttl: float | None
    """In minutes."""
    refresh_on_read: bool


def _refreshes(store: BaseStore, refresh_ttl: bool | None) -> bool:
    default = (store.ttl_config or {}).get("refresh_on_read", True)
    return default if refresh_ttl is None else refresh_ttl


def _get(
    store: BaseStore, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None
) -> Op:
    """Return the item under this namespace and key, or `None`."""
    return GetOp(namespace, key, _refreshes(store, refresh_ttl))


def _put(
    store: BaseStore,
    namespace: Namespace,
    key: str,
    value: Mapping[str, Any],
    index: IndexFields = None,
    *,
    ttl: float | Missing | None = MISSING,
) -> Op:
    """Store a copy of `value`, replacing the item under this namespace and key.

    It expires `ttl` minutes after it was last put or read, or with `None` never.
    """
    if ttl is MISSING:
        ttl = (store.ttl_config or {}).get("default_ttl")
    elif ttl is not None and not store.supports_ttl:
        raise NotImplementedError(f"TTL is not supported by {type(store).__name__}. Leave it out.")
    return PutOp(namespace, key, value, index, ttl)


def _delete(store: BaseStore, namespace: Namespace, key: str) -> Op:
    """Delete the item under this namespace and key, if there is one."""
    return PutOp(namespace, key, None)


def _search(
    store: BaseStore,
    namespace_prefix: Namespace,
    /,
    *,
    query: str | None = None,
    filter: dict[str, Any] | None = None,
    limit: int = 10,
    offset: int = 0,
    refresh_ttl: bool | None = None,
) -> Op:
    """Return the items under a prefix that pass `filter`, ranked by `query` if there's an index."""
    return SearchOp(namespace_prefix, filter, limit, offset, query, _refreshes(store, refresh_ttl))


def _list_namespaces(
    store: BaseStore,
    *,
    prefix: Namespace | None = None,
    suffix: Namespace | None = None,
    max_depth: int | None = None,
    limit: int = 100,
    offset: int = 0,
) -> Op:
    """Return the namespaces in use, sorted and cut to `max_depth`. `"*"` matches any label."""
    conditions = MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ())
    return ListNamespacesOp(tuple(c for c in conditions if c.path), max_depth, limit, offset)


def _methods(
    make_op: Callable[Concatenate[BaseStore, P], Op], result: Callable[[], R]
) -> tuple[
    Callable[Concatenate[BaseStore, P], R],
    Callable[Concatenate[BaseStore, P], Coroutine[Any, Any, R]],
]:
    """Make the blocking and the async method that run an operation. `result` only types them."""

    @wraps(make_op, assigned=("__doc__",))
    def call(store: BaseStore, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, store.batch([check_op(make_op(store, *args, **kwargs))])[0])

    @wraps(make_op, assigned=("__doc__",))
    async def acall(store: BaseStore, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, (await store.abatch([check_op(make_op(store, *args, **kwargs))]))[0])

    return call, acall


def _maybe_item() -> Item | None: ...


class BaseStore(ABC):
    """Documents by namespace and key. A subclass implements `batch` and `abatch`."""

    supports_ttl = False
    ttl_config: TTLConfig | None = None

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Return each operation's result. Reads see the store as it was before the batch."""

    @abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Do what `batch` does, without blocking the event loop."""

    get, aget = _methods(_get, _maybe_item)
    put, aput = _methods(_put, lambda: None)
    delete, adelete = _methods(_delete, lambda: None)
    search, asearch = _methods(_search, list[SearchItem])
    list_namespaces, alist_namespaces = _methods(_list_namespaces, list[Namespace])
