"""Checks answers against the JSON schemas with which their questions were asked."""

from __future__ import annotations

import logging
from typing import NoReturn

from stepwire_server.errors import Invalid
from stepwire_server.executor.calls import CheckAnswers

log = logging.getLogger(__name__)


def check_answers(request: CheckAnswers) -> None:
    import jsonschema_rs  # Most projects never need it.

    for interrupt_id, schema, answer in request.answers:
        try:
            validator = jsonschema_rs.validator_for(schema, retriever=_fetch_nothing)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            # That is the graph's fault, and must not keep its question from being answered.
            log.warning("The response_schema of interrupt %s is not used: %s", interrupt_id, error)
            continue
        for misfit in validator.iter_errors(answer):
            field = ".".join(["answer", *map(str, misfit.instance_path)])
            raise Invalid(
                "invalid_answer",
                f"The answer to {interrupt_id!r} does not fit its response_schema. "
                f"{field}: {misfit.message}.",
            )


def _fetch_nothing(uri: str) -> NoReturn:
    raise ValueError("a $ref must point into the schema itself")
