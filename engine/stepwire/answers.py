"""What an interrupt expects of its answer, and which interrupt an answer is for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from stepwire.checkpoints.ids import is_interrupt_id
from stepwire.control import Interrupt
from stepwire.errors import UnknownInterruptError

_REFUSED_FOR = "__stepwire_interrupt__"


def match_answers(resume: Any, waiting: Sequence[Interrupt], *, by_id: bool) -> dict[str, Any]:
    """Answers by interrupt id, from a dict of them or from a bare one for the only question."""
    open_ids = [item.id for item in waiting]
    unknown = sorted(resume.keys() - open_ids) if by_id else []
    if by_id and not unknown:
        return dict(resume)
    if not by_id and len(open_ids) == 1:
        return {open_ids[0]: resume}
    listing = ", ".join(f"{item.id} ({item.value!r:.80})" for item in waiting)
    if by_id:
        others = f"The open ones are: {listing}." if waiting else "No interrupt is open."
        message = f"The interrupt {unknown[0]!r} is already answered, or was never asked. {others}"
    elif not waiting:
        message = (
            "The thread has no open interrupt, so there is nothing to answer. To go on after "
            "a drain or an error, give no answer."
        )
    else:
        message = f"There are multiple pending interrupts, so answer by id. They are: {listing}."
    raise UnknownInterruptError(
        message,
        reason="ambiguous" if waiting and not by_id else "not_pending",
        interrupt_ids=unknown,
        pending_ids=open_ids,
    )


def maps_ids(resume: Any) -> bool:
    """Whether a `Command`'s `resume` is by id: a dict that has keys, which all look like ids."""
    return isinstance(resume, dict) and bool(resume) and all(map(is_interrupt_id, resume))


def published(response_schema: Any) -> Any:
    """The JSON Schema that a client is shown."""
    if response_schema is None or isinstance(response_schema, dict):
        return response_schema
    from stepwire.json_schemas import schema_of_type

    return schema_of_type(response_schema)


def validated(answer: Any, response_schema: Any, interrupt_id: str) -> Any:
    """The answer as an instance of its class. A schema given as JSON checks nothing."""
    if response_schema is None or isinstance(response_schema, dict):
        return answer
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(response_schema).validate_python(answer)
    except ValidationError as error:
        vars(error)[_REFUSED_FOR] = interrupt_id
        raise


def refused_for(error: BaseException | None) -> str | None:
    """The id of the interrupt whose answer this error refuses."""
    return getattr(error, _REFUSED_FOR, None)


def is_invalid_resume(error: BaseException) -> bool:
    """Whether an answer didn't fit its `response_schema`. That interrupt is still open."""
    return refused_for(error) is not None
