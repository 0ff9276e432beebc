"""Converts the records of a thread that an earlier release hosted on LangGraph's loop."""

from __future__ import annotations

from stepwire import CodecError, Record
from stepwire_server.errors import Conflict
from stepwire_server.executor.calls import ConvertThread
from stepwire_server.graphs.served import ServedGraph


def converted_records(graph: ServedGraph, request: ConvertThread) -> list[Record]:
    """Blocks for as long as that takes."""
    try:
        from stepwire_langgraph.checkpoints import ThreadNotConvertible, convert_thread
        from stepwire_server.graphs.hosted.saver import HostedSaver
    except ImportError as error:
        raise _refusal(request, f"That takes LangGraph, so install it again: {error}") from error
    saver = HostedSaver(request.thread_id, request.records)
    try:
        return list(convert_thread(graph.source, saver, request.thread_id, notes=saver.notes_at))
    except (ThreadNotConvertible, CodecError) as error:
        raise _refusal(request, str(error)) from error


def _refusal(request: ConvertThread, reason: str) -> Conflict:
    return Conflict(
        "thread_not_convertible",
        f"Thread {request.thread_id!r} was stored by LangGraph's engine, and can't be converted. "
        f"It is left as it was. {reason}",
    )
