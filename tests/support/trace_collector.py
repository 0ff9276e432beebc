"""A stand-in for the servers to which tracers export: OTLP over HTTP, and LangSmith's runs."""

import gzip
import json
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status


class TraceCollector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans = defaultdict(dict)

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def take_trees(self):
        """The spans so far, each as `(name, level, *children)`, in the order of their start."""
        spans, self.spans = self.spans, defaultdict(dict)
        ordered = sorted(spans.items(), key=lambda item: item[1]["start"])

        def below(parent):
            return [
                (span["name"], span.get("level", "unfinished"), *below(id))
                for id, span in ordered
                if span["parent"] == parent
            ]

        return below(None)

    def add_otlp(self, body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                self.spans[span.span_id] = {
                    "name": span.name,
                    "parent": span.parent_span_id or None,
                    "start": span.start_time_unix_nano,
                    "level": "error" if span.status.code == Status.STATUS_CODE_ERROR else "ok",
                }

    def add_run(self, run):
        span = self.spans[run["id"]]
        if "name" not in span:
            span.update(name=run["name"], parent=run.get("parent_run_id"), start=run["start_time"])
        if run.get("end_time"):
            span["level"] = (run.get("error") or "ok").partition("(")[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if self.path.endswith("/traces"):
            self.server.add_otlp(body)
        else:
            self.server.add_run(json.loads(body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_PATCH(self):
        self.do_POST()

    def log_message(self, *_):
        pass
