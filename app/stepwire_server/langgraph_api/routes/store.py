"""Routes for the long-term store: the caller's own, which is the one that their runs see."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from stepwire.store import GetOp, ListNamespacesOp, MatchCondition, Op, PutOp, SearchOp
from stepwire_server.executor.calls import UseStore
from stepwire_server.json_text import Fragment
from stepwire_server.langgraph_api.bodies import ItemName, ItemQuery, NamespaceQuery, NewItem
from stepwire_server.web.reading import JsonRoute, caller_of, service_of
from stepwire_server.web.rendering import json_response

router = APIRouter(route_class=JsonRoute)


@router.put("/store/items")
async def put_item(request: Request, body: NewItem) -> Response:
    await _perform(request, PutOp(body.namespace, body.key, body.value))
    return Response(status_code=204)


@router.get("/store/items")
async def get_item(request: Request, key: str, namespace: str = "") -> Response:
    labels = tuple(namespace.split(".")) if namespace else ()
    return json_response(await _perform(request, GetOp(labels, key)))


@router.delete("/store/items")
async def delete_item(request: Request, body: ItemName) -> Response:
    await _perform(request, PutOp(body.namespace, body.key, None))
    return Response(status_code=204)


@router.post("/store/items/search")
async def search_items(request: Request, body: ItemQuery) -> Response:
    search = SearchOp(body.namespace_prefix, body.filter, body.limit, body.offset)
    return json_response({"items": await _perform(request, search)})


@router.post("/store/namespaces")
async def list_namespaces(request: Request, body: NamespaceQuery) -> Response:
    ends = MatchCondition("prefix", body.prefix or ()), MatchCondition("suffix", body.suffix or ())
    conditions = tuple(end for end in ends if end.path)
    listing = ListNamespacesOp(conditions, body.max_depth, body.limit, body.offset)
    return json_response({"namespaces": await _perform(request, listing)})


async def _perform(request: Request, op: Op) -> Fragment:
    use = UseStore(caller_of(request).identity, op)
    return Fragment(await service_of(request).executors.call(use))
