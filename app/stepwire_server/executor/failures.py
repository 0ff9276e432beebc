"""What the log and the client are each told of a graph that raised an error."""

from __future__ import annotations

import logging

from stepwire import failed_node
from stepwire_server.json_text import error_json

log = logging.getLogger(__name__)

_OUR_MODULES = ("stepwire.", "stepwire_server.executor.", "stepwire_server.graphs.")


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
