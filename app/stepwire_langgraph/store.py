"""LangGraph's store, over one of ours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

from langgraph.store import base as lg

from stepwire import store as ours

_OPS: dict[type, Any] = {
    lg.GetOp: ours.GetOp,
    lg.PutOp: ours.PutOp,
    lg.SearchOp: ours.SearchOp,
    lg.ListNamespacesOp: ours.ListNamespacesOp,
}
_ITEMS: dict[type, Any] = {ours.Item: lg.Item, ours.SearchItem: lg.SearchItem}


class Store(lg.BaseStore):
    def __init__(self, store: ours.BaseStore) -> None:
        self.supports_ttl = store.supports_ttl
        self.ttl_config = cast(lg.TTLConfig | None, store.ttl_config)
        self._store = store

    def batch(self, ops: Iterable[lg.Op]) -> list[lg.Result]:
        return list(map(_their_result, self._store.batch(map(_our_op, ops))))

    async def abatch(self, ops: Iterable[lg.Op]) -> list[lg.Result]:
        return list(map(_their_result, await self._store.abatch(map(_our_op, ops))))


def _our_op(op: lg.Op) -> ours.Op:
    ours_too: ours.Op = _OPS[type(op)](**op._asdict())
    return ours_too


def _their_result(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_their_result, result))
    return _ITEMS[type(result)](**vars(result)) if type(result) in _ITEMS else result
