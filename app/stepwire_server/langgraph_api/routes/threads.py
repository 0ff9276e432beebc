"""Routes for threads, their state and their history."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from stepwire import StateUpdate
from stepwire_server.errors import Conflict, Invalid, RequestError
from stepwire_server.executor.calls import StateView
from stepwire_server.json_text import loads
from stepwire_server.langgraph_api.bodies import (
    HistoryQuery,
    NewThread,
    StateEdit,
    StateQuery,
    Superstep,
    ThreadChanges,
    ThreadQuery,
)
from stepwire_server.langgraph_api.objects import (
    THREAD_STATUSES,
    pagination,
    selected,
    state_json,
    thread_json,
)
from stepwire_server.langgraph_api.routes.parameters import listed
from stepwire_server.model import MINUTE, Thread, moment
from stepwire_server.runs.history import has_metadata
from stepwire_server.storage.thread_queries import ThreadFilter
from stepwire_server.web.reading import JsonRoute, caller_of, service_of
from stepwire_server.web.rendering import json_array_response, json_response

router = APIRouter(route_class=JsonRoute)

_ORDERS: dict[str, Any] = {
    "thread_id": "address",
    "status": "status",
    "created_at": "key",
    "updated_at": "updated_at",
    "state_updated_at": "updated_at",
}


@router.post("/threads")
async def create_thread(request: Request, body: NewThread | None = None) -> Response:
    body = body or NewThread(metadata={})
    threads, caller = service_of(request).threads, caller_of(request)
    try:
        thread = await threads.create(caller, body.thread_id, body.metadata, body.thread_ttl)
    except Conflict:
        if body.if_exists == "raise" or body.thread_id is None:
            raise
        thread = await threads.get(caller, body.thread_id)
    else:
        thread = await _fill(request, thread, body.supersteps) if body.supersteps else thread
    return json_response(await _described(request, thread))


@router.post("/threads/search")
async def search_threads(request: Request, body: ThreadQuery) -> Response:
    statuses = [status for status, shown in THREAD_STATUSES.items() if shown == body.status]
    wanted = ThreadFilter(
        metadata=body.metadata,
        ids=body.ids or None,
        statuses=statuses or None,
        order=_ORDERS[body.sort_by],
        descending=body.sort_order == "desc",
    )
    threads, caller, page = service_of(request).threads, caller_of(request), body.page
    total = await threads.count(caller, wanted)

    async def described() -> AsyncGenerator[dict[str, Any]]:
        async with aclosing(threads.search(caller, wanted, page)) as found:
            async for thread in found:
                yield await _described(request, thread, body.select)

    return await json_array_response(described(), headers=pagination(page, total))


@router.get("/threads/{thread_id}")
async def get_thread(request: Request) -> Response:
    thread = await find_thread(request)
    described = await _described(request, thread)
    threads = service_of(request).threads
    if "ttl" in listed(request, "include") and (ttl := await threads.ttl_of(thread)):
        described["ttl"] = {
            "strategy": ttl.strategy,
            "ttl_minutes": ttl.microseconds / MINUTE,
            "expires_at": moment(thread.updated_at + ttl.microseconds),
        }
    return json_response(described)


@router.patch("/threads/{thread_id}")
async def update_thread(request: Request, body: ThreadChanges) -> Response:
    threads = service_of(request).threads
    thread = await threads.update(await find_thread(request), body.metadata, body.thread_ttl)
    if "return=minimal" in request.headers.get("prefer", ""):
        return Response(status_code=204)
    return json_response(await _described(request, thread))


@router.delete("/threads/{thread_id}")
async def delete_thread(request: Request) -> Response:
    await service_of(request).threads.delete(await find_thread(request))
    return Response(status_code=204)


@router.get("/threads/{thread_id}/state")
async def get_state(request: Request, subgraphs: bool = False) -> Response:
    state = await service_of(request).threads.state(await find_thread(request), subgraphs=subgraphs)
    return json_response(_state_json(state, listed(request, "select")))


@router.post("/threads/{thread_id}/state/checkpoint")
async def get_state_at(request: Request, body: StateQuery) -> Response:
    threads, thread = service_of(request).threads, await find_thread(request)
    state = await threads.state(thread, *body.address, subgraphs=body.subgraphs)
    return json_response(_state_json(state, body.select))


@router.post("/threads/{thread_id}/state")
async def edit_state(request: Request, body: StateEdit) -> Response:
    threads, thread = service_of(request).threads, await find_thread(request)
    update = StateUpdate(body.values, body.as_node)
    made = await threads.edit(thread, [[update]], *body.address, _graph_id(thread))
    return json_response(
        {"checkpoint": made, "configurable": made, "checkpoint_id": made["checkpoint_id"]}
    )


@router.post("/threads/{thread_id}/history")
async def get_history(request: Request, body: HistoryQuery) -> Response:
    """A `checkpoint` chooses the subgraph and, if it has an id, that one checkpoint."""
    threads, thread = service_of(request).threads, await find_thread(request)
    checkpoint_id, ns = body.address
    if not checkpoint_id:
        states = threads.history(thread, body.limit, body.before, ns, body.metadata)
        return await json_array_response(states, partial(_state_json, select=body.select))
    state = await threads.state(thread, checkpoint_id, ns)
    is_wanted = has_metadata(state, body.metadata) and (
        not body.before or checkpoint_id < body.before
    )
    return json_response([_state_json(state, body.select)] if is_wanted else [])


async def find_thread(request: Request) -> Thread:
    thread_id = request.path_params["thread_id"]
    return await service_of(request).threads.get(caller_of(request), thread_id)


def _state_json(state: StateView, select: Collection[str] | None) -> dict[str, Any]:
    if select and not any(name.startswith("values") for name in select):
        state = state._replace(values=b"null")  # Converting its messages is most of the work.
    return selected(state_json(state), select)


async def _described(
    request: Request, thread: Thread, select: Collection[str] | None = None
) -> dict[str, Any]:
    state = None
    if thread.graph and any(
        name.startswith(("values", "interrupts")) for name in select or ["values"]
    ):
        # A thread whose graph is gone must still be listed, and reading its state says why.
        with suppress(Conflict, Invalid):
            state = await service_of(request).threads.state(thread)
    return selected(thread_json(thread, state), select)


async def _fill(request: Request, thread: Thread, supersteps: list[Superstep]) -> Thread:
    """Give a new thread its first checkpoints, or else take it back."""
    threads = service_of(request).threads
    steps = [[StateUpdate(it.values, it.as_node) for it in step.updates] for step in supersteps]
    try:
        if not (graph_id := _graph_id(thread)):
            raise Invalid("invalid_request", "supersteps: Name their graph in metadata.graph_id.")
        await threads.edit(thread, steps, graph_name=graph_id)
    except RequestError:
        await threads.delete(thread)
        raise
    return await threads.get(caller_of(request), thread.id)


def _graph_id(thread: Thread) -> str | None:
    graph_id = loads(thread.metadata).get("graph_id")
    return graph_id if isinstance(graph_id, str) else None
