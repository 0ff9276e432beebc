"""What the log and the client are each told of a graph that raised an error."""

from __future__ import annotations

import logging
from traceback import walk_tb

from stepwire import StepwireError, failed_node
from stepwire.hosting import is_refusal
from stepwire_server.json_text import error_json

log = logging.getLogger(__name__)

_OUR_SERVICE = ("stepwire_server.executor.", "stepwire_server.graphs.")
_OUR_MODULES = ("stepwire.", *_OUR_SERVICE)


def is_users_fault(error: Exception) -> bool:
    """Whether a read or an edit failed on the request or the project's code, and not on ours."""
    if isinstance(error, StepwireError) or is_refusal(error):
        return True
    # LangGraph marks nothing, so all counts that it raised other than by calling back into us.
    names = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    hosts: list[str] = [name for name in names if name.startswith(("langgraph.", *_OUR_SERVICE))]
    return hosts[-1].startswith("langgraph.")


def report_error(run_id: str, error: BaseException) -> bytes:
    """Log the traceback, from the node on, and return what the client may know."""
    node = failed_node(error)
    entry = error.__traceback__ if node else None
    while entry and entry.tb_frame.f_globals.get("__name__", "").startswith(_OUR_MODULES):
        entry = entry.tb_next
    log.error("Run %s failed.", run_id, exc_info=error.with_traceback(entry) if entry else error)
    try:
        message = str(error)
    except Exception:
        message = ""
    return error_json(type(error).__name__, message, node)
