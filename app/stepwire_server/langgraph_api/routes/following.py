"""Routes that follow a whole thread, and the commands of the event protocol."""

from __future__ import annotations

import re
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from stepwire_server.errors import Conflict, Invalid, NotFound, RequestError, Unsupported
from stepwire_server.langgraph_api.assistants import find_graph
from stepwire_server.langgraph_api.bodies import (
    Envelope,
    Respond,
    RunSettings,
    RunStart,
    SubscriptionQuery,
    unsupported,
)
from stepwire_server.langgraph_api.modes import EVENT_PROTOCOL_MODES
from stepwire_server.langgraph_api.objects import thread_path
from stepwire_server.langgraph_api.routes.parameters import listed
from stepwire_server.langgraph_api.routes.threads import find_thread
from stepwire_server.langgraph_api.starting import Starter, as_command, run_options
from stepwire_server.langgraph_api.streams.classic import BEFORE_START
from stepwire_server.langgraph_api.streams.protocol import SEQS_PER_EPOCH
from stepwire_server.langgraph_api.streams.threads import AFTER_END, classic_frames, protocol_frames
from stepwire_server.model import Run, Thread
from stepwire_server.runs.requests import Resume
from stepwire_server.runs.validation import check_thread_id
from stepwire_server.web.reading import (
    JsonRoute,
    caller_of,
    idempotency_of,
    service_of,
    traceparent_of,
)
from stepwire_server.web.rendering import json_response
from stepwire_server.web.streaming import Stream

router = APIRouter(route_class=JsonRoute)

_CURSOR = re.compile(r"([0-9]{1,9})-([0-9]{1,19})")
_ERROR_CODES = {
    "interrupt_not_open": "no_such_interrupt",
    "checkpoint_not_found": "no_such_checkpoint",
    "not_supported": "not_supported",
    "unknown_command": "unknown_command",
}


@router.get("/threads/{thread_id}/stream")
async def follow_thread(request: Request) -> Response:
    modes = listed(request, "stream_mode", ("run_modes", "lifecycle", "state_update"))
    if "state_update" in modes:
        raise unsupported("the thread stream mode 'state_update'")
    thread = await find_thread(request)
    cursor = await _cursor(request, thread)
    with_modes = not modes or "run_modes" in modes
    chunks = classic_frames(service_of(request), thread, cursor, with_modes=with_modes)
    query = "" if with_modes else "?stream_mode=lifecycle"
    headers = {"location": f"{thread_path(thread.id)}/stream{query}"}
    return Stream(request, chunks, headers)


@router.post("/threads/{thread_id}/stream/events")
async def subscribe(request: Request, thread_id: str, body: SubscriptionQuery) -> Response:
    check_thread_id(thread_id)
    chunks = protocol_frames(service_of(request), caller_of(request), thread_id, body)
    return Stream(request, chunks)


@router.post("/threads/{thread_id}/commands")
async def obey(request: Request, body: Envelope) -> Response:
    try:
        run = await _obey(request, body)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, ("params", *problem["loc"])))
        return _failure(body, Invalid("invalid_request", f"{field}: {problem['msg']}."))
    except (Conflict, Invalid, NotFound, Unsupported) as refusal:
        return _failure(body, refusal)
    # Every event up to here belongs to an earlier run.
    epoch = run.first_epoch or (await find_thread(request)).epoch + 1
    meta = {"applied_through_seq": epoch * SEQS_PER_EPOCH if epoch > 1 else 0}
    return json_response(
        {"type": "success", "id": body.id, "result": {"run_id": run.id}, "meta": meta}
    )


async def _obey(request: Request, command: Envelope) -> Run:
    if command.method == "run.start":
        start = RunStart.model_validate(command.params)
        graph = find_graph(service_of(request).graphs, start.assistant_id, Invalid)
        return await (await _starter(request, start)).start(graph, start.input, create_thread=True)
    if command.method == "input.respond":
        respond = Respond.model_validate(command.params)
        steering = as_command(respond)
        resume = Resume(answers=_answers(respond), update=steering.update, goto=steering.goto)
        return await (await _starter(request, respond)).resume(None, resume)
    raise Invalid(
        "unknown_command",
        f"There is no command {command.method!r:.200}. Use 'run.start' or 'input.respond'.",
    )


async def _starter(request: Request, settings: RunSettings) -> Starter:
    thread_id = request.path_params["thread_id"]
    options = run_options(settings, EVENT_PROTOCOL_MODES, subgraphs=True)
    idempotency = await idempotency_of(request, thread_id)
    return Starter(
        service_of(request),
        caller_of(request),
        thread_id,
        options,
        idempotency,
        traceparent_of(request),
    )


def _answers(respond: Respond) -> dict[str, Any]:
    answers = {item.interrupt_id: item.response for item in respond.responses or ()}
    if respond.interrupt_id is not None:
        answers[respond.interrupt_id] = respond.response
    if not answers:
        raise Invalid("invalid_request", "params: Give interrupt_id and response, or responses.")
    return answers


def _failure(command: Envelope, refusal: RequestError) -> Response:
    code = _ERROR_CODES.get(refusal.code, "invalid_argument")
    return json_response(
        {"type": "error", "id": command.id, "error": code, "message": refusal.detail}
    )


async def _cursor(request: Request, thread: Thread) -> tuple[int, int]:
    """Without an id, the run under way is the first. With one that isn't ours, all are replayed."""
    given = request.headers.get("last-event-id")
    if given:
        match = _CURSOR.fullmatch(given)
        return (int(match[1]), min(int(match[2]), AFTER_END)) if match else (0, BEFORE_START)
    if thread.holder:
        holder = await service_of(request).runs.get(caller_of(request), thread.holder)
        if holder.first_epoch:
            return holder.first_epoch, BEFORE_START
    return thread.epoch, AFTER_END
