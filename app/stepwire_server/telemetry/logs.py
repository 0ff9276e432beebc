"""Log lines, as text or JSON, that name the run they come from and that no text can forge."""

from __future__ import annotations

import json
import logging
import re
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import NamedTuple

from stepwire_server.model import Run


class RunLabels(NamedTuple):
    """What log lines and spans say of the attempt that they come from."""

    run_id: str
    thread_id: str
    graph: str
    attempt: int

    @staticmethod
    def of(run: Run) -> RunLabels:
        return RunLabels(run.id, run.thread_id, run.graph, run.attempt)


current_run: ContextVar[RunLabels | None] = ContextVar("current_run", default=None)

# At `info` they log every request or job, and a URL that a node calls may hold a key.
_TALKATIVE = (
    "alembic",
    "asyncio",
    "httpcore",
    "httpx",
    "httpx2",
    "pgqueuer",
    "sse_starlette",
    "urllib3",
    "uvicorn",
    "watchfiles",
)
# What moves a terminal's cursor, starts a line, reverses the text, or has no encoding.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def set_up_logging(log_format: str, level: str) -> None:
    """Send the whole process's log to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(max(logging.root.level, logging.WARNING))


class TextFormatter(logging.Formatter):
    """Only a record's first line begins at the margin."""

    def format(self, record: logging.LogRecord) -> str:
        ids = " ".join(f"{name}={value}" for name, value in _ids().items())
        head = f"{self.formatTime(record)} {record.levelname} {record.getMessage().rstrip()}"
        lines = [f"{head} [{ids}]" if ids else head]
        if trace := _trace(self, record):
            lines += trace.split("\n")
        return "\n    ".join(_UNSAFE.sub(_escape, line) for line in lines)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_ids(),
        }
        if trace := _trace(self, record):
            entry["exception"] = trace
        return json.dumps(entry)


def _ids() -> dict[str, str | int]:
    run = current_run.get()
    return run._asdict() if run else {}


def _trace(formatter: logging.Formatter, record: logging.LogRecord) -> str | None:
    return formatter.formatException(record.exc_info) if record.exc_info else record.stack_info


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
