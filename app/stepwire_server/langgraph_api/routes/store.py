"""Routes for the long-term store: the caller's own, which is the one that their runs see."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from stepwire import MISSING
from stepwire.store import SearchOp
from stepwire_server.api.store import labels_of
from stepwire_server.langgraph_api.bodies import ItemName, ItemQuery, NamespaceQuery, NewItem
from stepwire_server.web.reading import JsonRoute, caller_of, service_of
from stepwire_server.web.rendering import json_array_response, json_response

router = APIRouter(route_class=JsonRoute)


@router.put("/store/items")
async def put_item(request: Request, body: NewItem) -> Response:
    items, caller = service_of(request).items, caller_of(request)
    await items.put(caller, body.namespace, body.key, body.value, body.index, body.ttl or MISSING)
    return Response(status_code=204)


@router.get("/store/items")
async def get_item(
    request: Request, key: str, namespace: str = "", refresh_ttl: bool | None = None
) -> Response:
    items, caller = service_of(request).items, caller_of(request)
    return json_response(await items.get(caller, labels_of(namespace), key, refresh_ttl))


@router.delete("/store/items")
async def delete_item(request: Request, body: ItemName) -> Response:
    await service_of(request).items.delete(caller_of(request), body.namespace, body.key)
    return Response(status_code=204)


@router.post("/store/items/search")
async def search_items(request: Request, body: ItemQuery) -> Response:
    search = SearchOp(body.namespace_prefix, body.filter, body.limit, body.offset, body.query)
    found = service_of(request).items.search(caller_of(request), search, body.refresh_ttl)
    return await json_array_response(found, key="items")


@router.post("/store/namespaces")
async def list_namespaces(request: Request, body: NamespaceQuery) -> Response:
    items, caller = service_of(request).items, caller_of(request)
    found = await items.namespaces(caller, body.prefix, body.suffix, body.max_depth, body.page)
    return json_response({"namespaces": found})
