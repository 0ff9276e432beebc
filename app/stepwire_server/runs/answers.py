"""Matches a resume's answers to the questions that are open."""

from __future__ import annotations

from typing import Any

from stepwire import MISSING
from stepwire_server.errors import Conflict
from stepwire_server.executor.calls import StateView
from stepwire_server.json_text import loads
from stepwire_server.model import Thread
from stepwire_server.runs.requests import Resume


def open_ids(interrupts: bytes) -> list[str]:
    return [interrupt["id"] for interrupt in loads(interrupts)]


def with_schemas(interrupts: bytes, request: Resume) -> list[tuple[str, Any, Any]]:
    """The id, the `response_schema` and the answer of each answered question that has one."""
    asked = loads(interrupts)
    given = request.answers or {}
    if len(asked) == 1 and request.answer is not MISSING:
        given = {asked[0]["id"]: request.answer}
    return [
        (question["id"], question["response_schema"], given[question["id"]])
        for question in asked
        if question["id"] in given and question.get("response_schema")
    ]


def fork_answers(fork: StateView, request: Resume) -> Any:
    return _matched(request, open_ids(fork.interrupts), can_go_on=True)


def thread_answers(thread: Thread, request: Resume) -> Any:
    waiting = open_ids(thread.interrupts)
    answers = _matched(request, waiting, can_go_on=thread.resumable)
    if answers is not MISSING:
        return answers
    if waiting and thread.rest == "interrupted" and request.update is None and not request.goto:
        raise Conflict("answer_needed", f"The thread is waiting for an answer to {waiting}.")
    if not thread.resumable and not request.goto:
        raise Conflict("nothing_to_resume", "The thread has no work left. Post a new run.")
    return MISSING


def _matched(request: Resume, waiting: list[str], *, can_go_on: bool) -> Any:
    """The answers by interrupt id, or `MISSING` if the request has none."""
    if request.answers:
        if stale := [given for given in request.answers if given not in waiting]:
            raise Conflict(
                "interrupt_not_open",
                f"The interrupt {stale[0]!r} is already answered, or was never asked. The open "
                f"ones are {waiting}.",
            )
        return dict(request.answers)
    if request.answer is not MISSING:
        if len(waiting) == 1:
            return {waiting[0]: request.answer}
        if waiting:
            raise Conflict(
                "ambiguous_answer", f"Several interrupts are open, so answer by id: {waiting}."
            )
        advice = " To go on, send no answer." if can_go_on else ""
        raise Conflict("interrupt_not_open", f"The thread has no open interrupt.{advice}")
    return MISSING
