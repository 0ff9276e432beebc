"""Routes that start, read, follow and stop runs."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Query, Request, Response

from stepwire import MISSING, Command
from stepwire_server.errors import Invalid, NotFound, RequestError
from stepwire_server.events.sharing import Chunk, as_chunk
from stepwire_server.json_text import dumps
from stepwire_server.langgraph_api.assistants import find_graph
from stepwire_server.langgraph_api.bodies import (
    Limit,
    Mode,
    Offset,
    RunRequest,
    RunStatus,
    unsupported,
)
from stepwire_server.langgraph_api.modes import requested_modes
from stepwire_server.langgraph_api.objects import (
    RUN_STATUSES,
    locations,
    result_json,
    run_json,
    selected,
)
from stepwire_server.langgraph_api.routes.parameters import listed
from stepwire_server.langgraph_api.starting import Starter, as_command, as_resume, run_options
from stepwire_server.langgraph_api.streams.classic import BEFORE_START, RunFrames, frame
from stepwire_server.model import Run, RunOptions
from stepwire_server.storage.paging import Page
from stepwire_server.storage.run_queries import RunFilter
from stepwire_server.web.reading import (
    JsonRoute,
    caller_of,
    idempotency_of,
    service_of,
    traceparent_of,
)
from stepwire_server.web.rendering import json_array_response, json_response, json_text_response
from stepwire_server.web.streaming import Stream

router = APIRouter(route_class=JsonRoute)

_QUICK_SECONDS = 0.5
"""A run that ends this soon is answered in one piece, which is much cheaper than a stream."""


@router.post("/threads/{thread_id}/runs/stream")
@router.post("/runs/stream")
async def stream_run(request: Request, body: RunRequest) -> Response:
    run = await _start(request, body)
    frames = RunFrames(run, body.stream_mode or ["values"], BEFORE_START)
    chunks = frames.stream(service_of(request), subgraphs=body.stream_subgraphs)
    return _stream(request, run, chunks, cancel=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id}/runs/wait")
@router.post("/runs/wait")
async def wait_for_run(request: Request, body: RunRequest) -> Response:
    return await _result(request, await _start(request, body), body.on_disconnect == "cancel")


@router.post("/threads/{thread_id}/runs")
@router.post("/runs")
async def create_run(request: Request, body: RunRequest) -> Response:
    run = await _start(request, body)
    return json_response(await _described(request, run), headers=locations(run))


@router.get("/threads/{thread_id}/runs/{run_id}")
@router.get("/runs/{run_id}")
async def get_run(request: Request) -> Response:
    return json_response(await _described(request, await _find(request)))


@router.get("/threads/{thread_id}/runs/{run_id}/stream")
@router.get("/runs/{run_id}/stream")
async def join_stream(request: Request, cancel_on_disconnect: bool | None = None) -> Response:
    """Without an id to go on from, or with one that is not ours, it starts at the beginning."""
    modes = listed(request, "stream_mode", get_args(Mode))
    try:
        run = await _find(request)
    except NotFound as refusal:  # Clients rejoin runs that they remember, and expect a frame.
        error = frame("error", {"error": "NotFound", "message": refusal.detail})
        return Response(error, media_type="text/event-stream")
    options, after = RunOptions.decoded(run.options), _position(request)
    if cancel_on_disconnect is None:  # A client's own reconnect is still the first request.
        cancel_on_disconnect = after != BEFORE_START and options.extra.get("cancel_on_disconnect")
    frames = RunFrames(run, modes or requested_modes(options), after)
    chunks = frames.stream(service_of(request), subgraphs=options.subgraphs)
    return _stream(request, run, chunks, cancel=bool(cancel_on_disconnect))


@router.get("/threads/{thread_id}/runs/{run_id}/join")
async def join_run(request: Request, cancel_on_disconnect: bool = False) -> Response:
    return await _result(request, await _find(request), cancel_on_disconnect)


@router.post("/threads/{thread_id}/runs/{run_id}/cancel")
async def cancel_run(
    request: Request, wait: bool = False, action: Literal["interrupt", "rollback"] = "interrupt"
) -> Response:
    runs, run = service_of(request).runs, await _find(request)
    if run.ended:
        raise NotFound("run_ended", f"Run {run.id} has ended, so there is nothing to cancel.")
    run = await runs.cancel(run, rollback=action == "rollback")
    if wait and (await runs.wait(run, None)).ended:
        return json_response({})
    return Response(status_code=202)


@router.get("/threads/{thread_id}/runs")
async def list_runs(
    request: Request,
    thread_id: str,
    limit: Annotated[Limit, Query()] = 10,
    offset: Annotated[Offset, Query()] = 0,
    status: RunStatus | None = None,
) -> Response:
    service, caller, select = service_of(request), caller_of(request), listed(request, "select")
    thread = await service.threads.get(caller, thread_id)
    statuses = [ours for ours, shown in RUN_STATUSES.items() if shown == status] if status else None
    wanted = RunFilter(thread_id=thread.id, statuses=statuses)

    async def described() -> AsyncGenerator[dict[str, Any]]:
        async with aclosing(service.runs.search(caller, wanted, Page(limit, offset))) as runs:
            async for run, _ in runs:
                yield selected(await _described(request, run), select)

    return await json_array_response(described())


async def _start(request: Request, body: RunRequest) -> Run:
    service, thread_id = service_of(request), request.path_params.get("thread_id")
    graph = find_graph(service.graphs, body.assistant_id, Invalid)
    if thread_id is None and body.on_completion == "delete":
        raise unsupported("deleting a run's thread when it ends. Leave out 'on_completion'")
    options = run_options(
        body,
        body.stream_mode or ["values"],
        subgraphs=body.stream_subgraphs,
        cancel_on_disconnect=body.on_disconnect == "cancel",
    )
    idempotency = await idempotency_of(request, thread_id or "")
    starter = Starter(
        service, caller_of(request), thread_id, options, idempotency, traceparent_of(request)
    )
    input = body.input
    if body.command:
        command, answer = as_command(body.command), body.command.resume
        if answer is not MISSING or command != Command():
            if input:
                raise Invalid("invalid_request", "Give either input or a command, not both.")
            input = command
        if answer is not MISSING:
            if not body.strict_resume:
                raise unsupported("ignoring answers that no interrupt awaits (strict_resume=false)")
            return await starter.resume(graph, as_resume(command, answer))
    return await starter.start(graph, input, create_thread=body.if_not_exists == "create")


async def _find(request: Request) -> Run:
    names = request.path_params
    run = await service_of(request).runs.get(caller_of(request), names["run_id"])
    if names.get("thread_id", run.thread_id) != run.thread_id:
        raise NotFound("run_not_found", f"Thread {names['thread_id']!r} has no run {run.id!r}.")
    return run


async def _described(request: Request, run: Run) -> dict[str, Any]:
    return run_json(run, await service_of(request).runs.input(run))


def _position(request: Request) -> int:
    given = request.headers.get("last-event-id", "")
    return int(given) if given.isascii() and given.isdigit() and len(given) < 19 else BEFORE_START


def _stream(request: Request, run: Run, chunks: AsyncGenerator[Chunk], *, cancel: bool) -> Response:
    on_close = _canceller(request, run) if cancel else None
    headers = locations(run, "stream")
    return Stream(request, chunks, headers, client_close_handler_callable=on_close)


async def _result(request: Request, run: Run, cancel: bool) -> Response:
    """The run's result. While it takes long, blank lines keep the connection open."""
    runs, headers = service_of(request).runs, locations(run, "join")
    run = await runs.wait(run, _QUICK_SECONDS)
    if run.ended:
        return json_text_response(result_json(run, await runs.output(run)), 200, headers)

    async def later() -> AsyncGenerator[Chunk]:
        try:
            if (ended := await runs.wait(run, None)).ended:
                yield as_chunk(result_json(ended, await runs.output(ended)))
        except RequestError as refusal:
            yield _failure(type(refusal).__name__, refusal.detail)

    return Stream(
        request,
        later(),
        headers,
        heartbeat=b"\n",
        otherwise=_failure("ServerStopping", f"Run {run.id} goes on after the restart: join it."),
        media_type="application/json",
        client_close_handler_callable=_canceller(request, run) if cancel else None,
    )


def _failure(kind: str, message: str) -> bytes:
    return dumps({"__error__": {"error": kind, "message": message}})


def _canceller(request: Request, run: Run) -> Callable[[Any], Awaitable[None]]:
    service = service_of(request)

    async def cancel(_: Any) -> None:
        if not service.hub.closed:  # Then it is the server that left.
            with suppress(RequestError):
                await service.runs.cancel(run, rollback=False)

    return cancel
