"""Routes for the long-term store: the caller's own, which is the one that their runs see."""

from __future__ import annotations

from typing import Annotated, TypeAlias

from fastapi import APIRouter, Query, Request, Response

from stepwire import MISSING
from stepwire.store import SearchOp
from stepwire_server.api import responses
from stepwire_server.api.bodies import ItemRequest, SearchRequest
from stepwire_server.errors import NotFound
from stepwire_server.storage.paging import Page
from stepwire_server.web.reading import JsonRoute, caller_of, service_of
from stepwire_server.web.rendering import json_array_response, json_response

router = APIRouter(tags=["Store"], route_class=JsonRoute, responses=responses.PROBLEMS)

Labels: TypeAlias = Annotated[str, Query(description="Labels, with periods between them.")]


@router.put("/store/items", status_code=204)
async def put_item(request: Request, body: ItemRequest) -> Response:
    """Store an item, in place of any with its namespace and key."""
    items, caller = service_of(request).items, caller_of(request)
    ttl = body.ttl if "ttl" in body.model_fields_set else MISSING
    await items.put(caller, tuple(body.namespace), body.key, body.value, body.index, ttl)
    return Response(status_code=204)


@router.get("/store/items", response_model=responses.Item)
async def get_item(
    request: Request, namespace: Labels, key: str, refresh_ttl: bool | None = None
) -> Response:
    items, caller = service_of(request).items, caller_of(request)
    if item := await items.get(caller, labels_of(namespace), key, refresh_ttl):
        return json_response(item)
    raise NotFound("item_not_found", f"There is no item {key!r} in {namespace!r}.")


@router.delete("/store/items", status_code=204)
async def delete_item(request: Request, namespace: Labels, key: str) -> Response:
    """Delete the item, if there is one."""
    await service_of(request).items.delete(caller_of(request), labels_of(namespace), key)
    return Response(status_code=204)


@router.post("/store/search", response_model=responses.FoundItems)
async def search_items(request: Request, body: SearchRequest) -> Response:
    """The nearest to the query first, and otherwise the most recently updated."""
    search = SearchOp(
        tuple(body.namespace_prefix), body.filter, body.limit, body.offset, body.query
    )
    found = service_of(request).items.search(caller_of(request), search, body.refresh_ttl)
    return await json_array_response(found, key="items")


@router.get("/store/namespaces", response_model=responses.Namespaces)
async def list_namespaces(
    request: Request,
    prefix: Labels = "",
    suffix: Labels = "",
    max_depth: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> Response:
    """Those that hold items, sorted. The label `*` matches any."""
    items, caller, page = service_of(request).items, caller_of(request), Page(limit, offset)
    found = await items.namespaces(caller, labels_of(prefix), labels_of(suffix), max_depth, page)
    return json_response({"namespaces": found})


def labels_of(namespace: str) -> tuple[str, ...]:
    return tuple(namespace.split(".")) if namespace else ()
