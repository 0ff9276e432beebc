import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.ports import free_port
from tests.support.server import PATIENCE, Server

CONFIG = Path(__file__).with_name("stepwire.json")
PRIVATE = "what the user wrote"


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def start_runs(server):
    runs = {
        "nested": server.run("nested", {"text": PRIVATE}),
        "failed": server.run("failing", {"text": PRIVATE}),
        "paused": server.run("fork", {}),
        "cancelled": server.submit("endless", {}, stream_mode="custom"),
    }
    runs["resumed"] = server.resume(runs["paused"], resume="yes")
    for frame in server.follow(runs["cancelled"]):
        if frame.event == "custom":
            server.post(f"/runs/{runs['cancelled']['run_id']}/cancel", wait=PATIENCE)
    return {run["run_id"]: label for label, run in runs.items()}


@contextmanager
def traced_server(folder):
    """With the list of what its collector has received."""
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        collector.bodies = []
        Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "no_proxy": "127.0.0.1",
        }
        with Server(folder, "sqlite:///stepwire.db", config=CONFIG, env=env) as server:
            yield server, collector.bodies
        collector.shutdown()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """What a collector has once the server has stopped, and a label for each run's id."""
    with traced_server(tmp_path_factory.mktemp("traced")) as (server, bodies):
        labels = start_runs(server)
        assert server.stop() == 0
    return b"".join(bodies), labels


@pytest.fixture(scope="module")
def trees(exported):
    """Each run's spans, as `{name and outcome: children}`."""
    body, labels = exported
    children = defaultdict(list)
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        assert attributes(resource.resource)["service.name"] == "stepwire"
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            children[span.parent_span_id].append(span)

    def tree(span):
        outcome = map(attributes(span).get, ("stepwire.status", "error.type"))
        below = dict(map(tree, children[span.span_id]))
        return " ".join([span.name, *filter(None, outcome)]), below

    roots = {attributes(span).get("stepwire.run.id"): span for span in children[b""]}
    return {label: dict([tree(roots[run_id])]) for run_id, label in labels.items()}


def attributes(holder):
    return {item.key: item.value.string_value for item in holder.attributes}


def test_nodes_nest_under_their_run_and_their_subgraph(trees):
    assert trees["nested"] == {
        "run nested success": {
            "node outer success": {"node inner success": {}},
            "node last success": {},
            "model call": {},
        }
    }


def test_a_failure_shows_its_type_and_no_data(trees, exported):
    assert trees["failed"] == {"run failing error ValueError": {"node fail error ValueError": {}}}
    assert PRIVATE.encode() not in exported[0]


def test_a_resume_has_spans_only_for_the_nodes_that_it_runs(trees):
    paused = {"node quick success": {}, "node ask interrupted": {}}
    assert trees["paused"] == {"run fork interrupted": paused}
    assert trees["resumed"] == {"run fork success": {"node ask success": {}}}


def test_a_cancelled_node_keeps_its_span(trees):
    assert trees["cancelled"] == {"run endless cancelled": {"node hang unfinished": {}}}


def test_tracing_costs_the_stream_no_message_of_a_subgraph(tmp_path):
    with traced_server(tmp_path) as (server, _):
        run = server.run("chat", {"messages": []}, stream_mode="messages")
        message, _end = server.follow(run)
    assert message.data["payload"][0]["content"] == "Hello"


def test_what_is_not_used_is_not_imported():
    unused = {"opentelemetry.sdk", "jwt", "cryptography", "httpx"}
    code = "import sys, stepwire_server.serve as s; s.create_app(); print(*sys.modules)"
    assert not unused & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


def test_a_runs_span_is_linked_to_the_trace_of_its_request(tmp_path):
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    with traced_server(tmp_path) as (server, bodies):
        server.http.headers["traceparent"] = f"00-{trace_id}-00f067aa0ba902b7-01"
        server.resume(server.run("fork", {}), resume="yes")
        server.stop()
    linked = [
        link.trace_id.hex()
        for resource in ExportTraceServiceRequest.FromString(b"".join(bodies)).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
        for link in span.links
    ]
    assert linked == [trace_id] * 2


@pytest.mark.parametrize(
    ("protocol", "said"), [("grpc", "proto-grpc"), ("pigeon", "must be one of")]
)
def test_a_protocol_that_is_not_at_hand_is_named_and_not_replaced(start_server, protocol, said):
    endpoint = f"http://127.0.0.1:{free_port()}"
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
    assert said in start_server(config=CONFIG, env=env).log
