"""OpenTelemetry spans for each attempt at a run and its nodes, if there is a tracer provider."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from importlib import import_module
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from stepwire import Listener
from stepwire_server.json_text import loads
from stepwire_server.model import RunOptions, RunStatus
from stepwire_server.telemetry.logs import RunLabels

log = logging.getLogger(__name__)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_EXPORTERS = {
    "http/protobuf": "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "grpc": "opentelemetry.exporter.otlp.proto.grpc.trace_exporter",
}
_TASKS = frozenset({"tasks"})

_propagator = TraceContextTextMapPropagator()
_tracer = trace.get_tracer("stepwire")


def set_up_exporter() -> None:
    """Export to the endpoint in OpenTelemetry's variables, unless a provider is set already."""
    if _has_provider() or not any(map(os.environ.get, _ENDPOINTS)):
        return
    if os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return
    protocol = next(filter(None, map(os.environ.get, _PROTOCOLS)), "http/protobuf").strip()
    if protocol not in _EXPORTERS:
        log.warning("No traces are sent: the OTLP protocol must be one of %s.", list(_EXPORTERS))
        return
    try:
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        exporter = import_module(_EXPORTERS[protocol])
    except ImportError:
        log.warning(
            "An OTLP endpoint is set, but traces need Stepwire's `otel` extra, and for gRPC also "
            "opentelemetry-exporter-otlp-proto-grpc."
        )
        return
    if "service.name=" not in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""):
        os.environ.setdefault("OTEL_SERVICE_NAME", "stepwire")
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter.OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def _has_provider() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def current_traceparent(header: str | None) -> str | None:
    """That of the request's span, or without one that of the client's, if it is well formed."""
    is_traced = trace.get_current_span().get_span_context().is_valid
    if not (is_traced or header):
        return None
    carrier: dict[str, str] = {}
    _propagator.inject(carrier, None if is_traced else _propagator.extract({"traceparent": header}))
    return carrier.get("traceparent")


def trace_attempt(run: RunLabels, options: bytes) -> AbstractContextManager[AttemptTrace | None]:
    return _traced(run, options) if _has_provider() else nullcontext()


@contextmanager
def _traced(run: RunLabels, options: bytes) -> Iterator[AttemptTrace | None]:
    """Linked to the request and not its child, since a run may begin days later, and again."""
    posted = _propagator.extract(RunOptions.decoded(options).extra)
    request = trace.get_current_span(posted).get_span_context()
    links = [trace.Link(request)] if request.is_valid else []
    attributes: dict[str, str | int] = {
        "stepwire.graph": run.graph,
        "stepwire.run.id": run.run_id,
        "stepwire.run.attempt": run.attempt,
        "stepwire.thread.id": run.thread_id,
    }
    with _tracer.start_as_current_span(
        f"run {run.graph}", attributes=attributes, links=links
    ) as span:
        if not span.is_recording():
            yield None
            return
        with closing(AttemptTrace(span)) as attempt:
            yield attempt


class AttemptTrace:
    """Makes spans of the `tasks` events that its listener hears."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self._open: dict[str, Span] = {}
        self._parents: set[str] = set()
        self._cut_short = True

    @property
    def listener(self) -> Listener:
        return Listener(_TASKS, subgraphs=True, put=self._hear)

    def _hear(self, ns: tuple[str, ...], _mode: str, task: Any) -> None:
        if "result" not in task:
            self._open[task["id"]] = _tracer.start_span(
                f"node {task['name']}",
                trace.set_span_in_context(self._parent(ns)),
                attributes={"stepwire.node": task["name"], "stepwire.task.id": task["id"]},
            )
        elif span := self._open.pop(task["id"], None):
            if task["error"] is not None:
                _fail(span, type(task["error"]).__name__)
            paused = "interrupted" if task["interrupts"] else "success"
            span.set_attribute("stepwire.status", paused if task["error"] is None else "error")
            span.end()

    def conclude(self, status: RunStatus, error: bytes | None) -> None:
        self._span.set_attribute("stepwire.status", status)
        self._cut_short = status in ("cancelled", "error")
        if error:
            _fail(self._span, loads(error)["type"])

    def close(self) -> None:
        """A task without an end was cut short, or never ran because its result was stored.

        The span of one that never ran is left open, and so is not exported.
        """
        for task_id, span in list(self._open.items()):
            if self._cut_short or task_id in self._parents:
                span.set_attribute("stepwire.status", "unfinished")
                span.end()

    def _parent(self, ns: tuple[str, ...]) -> Span:
        """A subgraph's namespace names the tasks that it runs within, each as `node:id`."""
        for segment in reversed(ns):
            if span := self._open.get(task_id := segment.rpartition(":")[2]):
                self._parents.add(task_id)
                return span
        return self._span


def _fail(span: Span, kind: str) -> None:
    """With the error's type alone, since its message may quote the run's data."""
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)
