"""Matches a resume's answers to the questions that are open."""

from __future__ import annotations

from typing import Any

from stepwire import MISSING, Interrupt, UnknownInterruptError
from stepwire.hosting import match_answers
from stepwire_server.errors import Conflict
from stepwire_server.executor.calls import StateView
from stepwire_server.json_text import loads
from stepwire_server.model import Thread
from stepwire_server.runs.requests import Resume


def open_ids(interrupts: bytes) -> list[str]:
    return [item.id for item in _questions(interrupts)]


def with_schemas(interrupts: bytes, request: Resume) -> list[tuple[str, Any, Any]]:
    """The id, the `response_schema` and the answer of each answered question that has one."""
    asked = _questions(interrupts)
    try:
        given = _matched(request, asked)
    except Conflict:  # The transaction that takes the resume refuses it, with its other checks.
        return []
    answered = [] if given is MISSING else [item for item in asked if item.id in given]
    return [
        (item.id, item.response_schema, given[item.id]) for item in answered if item.response_schema
    ]


def fork_answers(fork: StateView, request: Resume) -> Any:
    return _matched(request, _questions(fork.interrupts))


def thread_answers(thread: Thread, request: Resume) -> Any:
    asked = _questions(thread.interrupts)
    answers, waiting = _matched(request, asked), [item.id for item in asked]
    if answers is not MISSING:
        return answers
    if waiting and thread.rest == "interrupted" and request.update is None and not request.goto:
        raise Conflict("answer_needed", f"The thread is waiting for an answer to {waiting}.")
    if not thread.resumable and not request.goto:
        raise Conflict("nothing_to_resume", "The thread has no work left. Post a new run.")
    return MISSING


def _questions(interrupts: bytes) -> list[Interrupt]:
    return [
        Interrupt(item["value"], item["id"], response_schema=item.get("response_schema"))
        for item in loads(interrupts)
    ]


def _matched(request: Resume, asked: list[Interrupt]) -> Any:
    """The answers by interrupt id, or `MISSING` if the request has none."""
    if not request.answers and request.answer is MISSING:
        return MISSING
    try:
        return match_answers(request.answers or request.answer, asked, by_id=bool(request.answers))
    except UnknownInterruptError as error:
        code = "ambiguous_answer" if error.reason == "ambiguous" else "interrupt_not_open"
        raise Conflict(code, str(error)) from None
