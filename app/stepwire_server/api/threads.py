"""Routes for threads, their state and their history."""

from __future__ import annotations

from contextlib import aclosing
from dataclasses import replace
from typing import Annotated, TypeAlias

from fastapi import APIRouter, Query, Request, Response

from stepwire import StateUpdate
from stepwire_server.api import responses
from stepwire_server.api.bodies import EditRequest
from stepwire_server.api.paging import Cursor, Limit, Listing
from stepwire_server.api.rendering import state_json, thread_json
from stepwire_server.errors import Invalid
from stepwire_server.json_text import parse
from stepwire_server.model import Thread, ThreadStatus
from stepwire_server.storage.paging import Page
from stepwire_server.storage.thread_queries import ThreadFilter
from stepwire_server.web.reading import JsonRoute, caller_of, service_of
from stepwire_server.web.rendering import json_response

router = APIRouter(tags=["Threads"], route_class=JsonRoute, responses=responses.PROBLEMS)

Namespace: TypeAlias = Annotated[str, Query(description="A subgraph's, as its task gives it.")]


@router.get("/threads", response_model=responses.ThreadPage)
async def list_threads(
    request: Request,
    status: ThreadStatus | None = None,
    graph: str | None = None,
    metadata: Annotated[str, Query(description="A JSON object of items that must match.")] = "{}",
    limit: Limit = 20,
    cursor: Annotated[int | None, Query(ge=1, lt=2**63)] = None,
) -> Response:
    """Newest first. Those that are `interrupted` are the inbox of approvals."""
    service = service_of(request)
    items = parse(metadata, service.settings.max_json_depth, "parameter metadata")
    if not isinstance(items, dict):
        raise Invalid("invalid_request", 'metadata: Give a JSON object, such as {"team": "a"}.')
    wanted = ThreadFilter(statuses=status and [status], graph=graph, metadata=items, before=cursor)
    listing = Listing("threads", limit)
    threads = service.threads.search(caller_of(request), wanted, Page(limit + 1))
    async with aclosing(threads):
        async for thread in threads:
            if not listing.offer(thread_json(thread), str(thread.key)):
                break
    return listing.response()


@router.get("/threads/{thread_id}", response_model=responses.Thread)
async def get_thread(request: Request, thread_id: str) -> Response:
    return json_response(thread_json(await _find(request, thread_id)))


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(request: Request, thread_id: str) -> Response:
    """Delete the thread with its runs, events and checkpoints. A run under way is stopped."""
    await service_of(request).threads.delete(await _find(request, thread_id))
    return Response(status_code=204)


@router.get("/threads/{thread_id}/state", response_model=responses.State)
async def get_state(
    request: Request,
    thread_id: str,
    checkpoint_id: str | None = None,
    ns: Namespace = "",
    subgraphs: bool = False,
) -> Response:
    """The latest state, or that at a checkpoint."""
    thread = await _find(request, thread_id)
    state = await service_of(request).threads.state(thread, checkpoint_id, ns, subgraphs=subgraphs)
    return json_response(state_json(state))


@router.post("/threads/{thread_id}/state", response_model=responses.EditedState)
async def edit_state(request: Request, thread_id: str, body: EditRequest) -> Response:
    """Make a checkpoint with an update, as if a node had returned it, and answer with that."""
    threads, thread = service_of(request).threads, await _find(request, thread_id)
    update = StateUpdate(body.values, body.as_node)
    made = await threads.edit(thread, [[update]], body.checkpoint_id, body.ns)
    state = await threads.state(thread, made["checkpoint_id"], body.ns)
    edited = replace(thread, epoch=thread.epoch + 1)  # An edit begins one epoch.
    return json_response(state_json(state) | {"pause": edited.pause})


@router.get("/threads/{thread_id}/history", response_model=responses.HistoryPage)
async def get_history(
    request: Request, thread_id: str, ns: Namespace = "", limit: Limit = 20, cursor: Cursor = None
) -> Response:
    """The checkpoints of every branch, newest first."""
    threads, thread = service_of(request).threads, await _find(request, thread_id)
    listing = Listing("checkpoints", limit)
    async with aclosing(threads.history(thread, limit + 1, cursor, ns)) as states:
        async for state in states:
            item = state_json(state)
            if not listing.offer(item, item["checkpoint_id"]):
                break
    return listing.response()


async def _find(request: Request, thread_id: str) -> Thread:
    return await service_of(request).threads.get(caller_of(request), thread_id)
