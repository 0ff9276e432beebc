"""Routes that start, read, follow and stop runs."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, TypeAlias, get_args

from fastapi import APIRouter, Header, Query, Request, Response

from stepwire import StreamMode
from stepwire_server.api import responses
from stepwire_server.api.bodies import CancelRequest, DrainRequest, ResumeRequest, RunRequest
from stepwire_server.api.paging import Cursor, Limit, Listing
from stepwire_server.api.rendering import frames, run_json
from stepwire_server.errors import Invalid, Unavailable
from stepwire_server.events.follower import EventFilter, check_not_expired
from stepwire_server.events.sharing import Chunk, as_chunk
from stepwire_server.model import Run, RunOptions, RunStatus
from stepwire_server.runs.requests import NewRun, Resume
from stepwire_server.storage.paging import Page
from stepwire_server.storage.run_queries import RunFilter
from stepwire_server.web.reading import (
    JsonRoute,
    caller_of,
    idempotency_of,
    service_of,
    traceparent_of,
)
from stepwire_server.web.rendering import json_response
from stepwire_server.web.streaming import Stream, reconnect_later

router = APIRouter(tags=["Runs"], route_class=JsonRoute, responses=responses.PROBLEMS)

Wait: TypeAlias = Annotated[
    float,
    Query(
        ge=0,
        le=86_400,
        description="Hold the answer until the run ends, for so many seconds at most.",
    ),
]

_LARGEST_ID = 2**62
_MODES = get_args(StreamMode)
_STARTS_A_RUN: dict[str, Any] = {
    "status_code": 201,
    "response_model": responses.Run,
    "responses": {
        200: {
            "description": "With `Accept: text/event-stream`: the run's stream.",
            "content": responses.EVENT_STREAM,
        }
    },
    "openapi_extra": {
        "parameters": [
            {
                "name": "Idempotency-Key",
                "in": "header",
                "description": "A request repeated with the same key gets the first one's run.",
                "schema": {"type": "string", "minLength": 1, "maxLength": 255},
            }
        ]
    },
}


@router.post("/runs", **_STARTS_A_RUN)
async def start_run(request: Request, body: RunRequest, wait: Wait = 0) -> Response:
    """Store a run and execute it in the background."""
    new = NewRun(
        graph=body.graph,
        input=body.input,
        thread_id=body.thread_id,
        options=RunOptions(**body.given(), if_busy=body.if_busy),
        thread_metadata=body.metadata or {},
        idempotency=await idempotency_of(request),
        traceparent=traceparent_of(request),
    )
    return await _started(
        request, await service_of(request).admission.submit(caller_of(request), new), wait
    )


@router.post("/threads/{thread_id}/resume", **_STARTS_A_RUN)
async def resume_thread(
    request: Request, thread_id: str, body: ResumeRequest | None = None, wait: Wait = 0
) -> Response:
    """Start a run from where the thread stopped. It is never queued."""
    body = body or ResumeRequest()
    resume = Resume(
        pause=body.pause,
        answer=body.answer,
        answers=body.answers,
        update=body.update,
        goto=body.destinations,
        overrides=body.given(),
        thread_metadata=body.metadata or {},
        idempotency=await idempotency_of(request, thread_id),
        traceparent=traceparent_of(request),
    )
    run = await service_of(request).admission.resume(caller_of(request), thread_id, resume)
    return await _started(request, run, wait)


@router.get("/runs", response_model=responses.RunPage)
async def list_runs(
    request: Request,
    thread_id: str | None = None,
    graph: str | None = None,
    status: RunStatus | None = None,
    output: Annotated[bool, Query(description="With false, each run's `output` is null.")] = True,
    limit: Limit = 20,
    cursor: Cursor = None,
) -> Response:
    """Newest first."""
    runs = service_of(request).runs
    statuses = status and [status]
    wanted = RunFilter(thread_id=thread_id, graph=graph, statuses=statuses, before=cursor)
    found = runs.search(caller_of(request), wanted, Page(limit + 1), outputs=output)
    listing = Listing("runs", limit)
    async with aclosing(found):
        async for run, text in found:
            if not listing.offer(run_json(run, text), run.id):
                break
    return listing.response()


@router.get("/runs/{run_id}", response_model=responses.Run)
async def get_run(request: Request, run_id: str, wait: Wait = 0) -> Response:
    return await _respond(request, await _find(request, run_id), wait, 200)


@router.get(
    "/runs/{run_id}/stream",
    response_class=Response,
    responses={
        200: {
            "description": "The run's events, and then `end`.",
            "content": responses.EVENT_STREAM,
        },
        204: {"description": "The client has already had `end`."},
    },
)
async def stream_run(
    request: Request,
    run_id: str,
    stream_mode: Annotated[
        list[str] | None, Query(description="Choose among the recorded modes: `a,b`, or repeated.")
    ] = None,
    subgraphs: bool | None = None,
    after: Annotated[int, Query(ge=0, le=_LARGEST_ID, description="Go on after this event.")] = 0,
    last_event_id: Annotated[str, Header(pattern=r"^[0-9]{0,18}$")] = "",
) -> Response:
    """Follow a run from its first event, or from an id, whenever the client arrives."""
    modes = [mode.strip() for item in stream_mode or () for mode in item.split(",")]
    for unknown in set(modes).difference(_MODES):
        raise Invalid("invalid_request", f"stream_mode: {unknown!r} is none of {list(_MODES)}.")
    try:
        run = await _find(request, run_id)
    except Unavailable:
        if _accepts_stream(request):
            return reconnect_later()
        raise
    wanted = EventFilter.among_recorded(run, modes, subgraphs)
    return _stream(request, run, int(last_event_id or after), wanted)


@router.post("/runs/{run_id}/drain", status_code=202, response_model=responses.Run)
async def drain_run(
    request: Request, run_id: str, body: DrainRequest | None = None, wait: Wait = 0
) -> Response:
    """Let the running nodes finish, store their step, and end the run as `drained`."""
    reason = (body or DrainRequest()).reason
    run = await service_of(request).runs.drain(await _find(request, run_id), reason)
    return await _respond(request, run, wait, 202)


@router.post("/runs/{run_id}/cancel", status_code=202, response_model=responses.Run)
async def cancel_run(
    request: Request, run_id: str, body: CancelRequest | None = None, wait: Wait = 0
) -> Response:
    """Stop now. Finished steps and tasks are kept, unless they are rolled back."""
    rollback = body is not None and body.rollback
    run = await service_of(request).runs.cancel(await _find(request, run_id), rollback=rollback)
    return await _respond(request, run, wait, 202)


async def _find(request: Request, run_id: str) -> Run:
    return await service_of(request).runs.get(caller_of(request), run_id)


def _accepts_stream(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "")


async def _started(request: Request, run: Run, wait: float) -> Response:
    if _accepts_stream(request):
        return _stream(request, run, 0, EventFilter.among_recorded(run, None, None))
    return await _respond(request, run, wait, 201)


async def _respond(request: Request, run: Run, wait: float, status: int) -> Response:
    runs = service_of(request).runs
    run = await runs.wait(run, wait)
    headers = {"location": _location(request, run)} if status == 201 else None
    return json_response(run_json(run, await runs.output(run)), status, headers)


def _stream(request: Request, run: Run, after: int, wanted: EventFilter) -> Response:
    if run.end_id is not None and after >= run.end_id:
        return Response(status_code=204)
    check_not_expired(run)

    async def chunks() -> AsyncGenerator[Chunk]:
        async with aclosing(service_of(request).runs.follow(run, after, wanted)) as batches:
            async for batch in batches:
                yield as_chunk(frames(batch))

    return Stream(request, chunks(), {"content-location": _location(request, run)})


def _location(request: Request, run: Run) -> str:
    return f"{request.scope.get('root_path', '')}/runs/{run.id}"
