"""The documented settings, in a real nginx."""

import shutil
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from tests.deploy.pages import ROOT, block
from tests.support.ports import free_port
from tests.support.server import PATIENCE, Server, read_frames
from tests.support.tools import require

CONFIG = ROOT / "tests/telemetry/stepwire.json"
KEY = "a-key-that-passes-the-proxy"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def proxy(server):
    """A client of an nginx in front of the server. Only the addresses differ from the page's."""
    nginx = require(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    port, folder = free_port(), server.folder
    site = block("nginx").replace("127.0.0.1:8000", f"127.0.0.1:{server.port}")
    site = site.replace("listen 8080;", f"listen 127.0.0.1:{port};")
    assert str(port) in site
    assert str(server.port) in site
    paths = "".join(f"{kind}_temp_path {kind};" for kind in TEMPORARY)
    frame = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{frame} http {{ access_log off; {paths}\n{site} }}")
    process = subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    until_listening = httpx.HTTPTransport(retries=7, verify=False)
    try:
        url = f"http://127.0.0.1:{port}"
        with httpx.Client(base_url=url, timeout=PATIENCE, transport=until_listening) as client:
            yield client
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    # Without heartbeats, which would push a buffered event through in the end.
    settings = {"config": CONFIG, "api_keys": KEY, "heartbeat_seconds": 3600}
    folder = tmp_path_factory.mktemp("proxied")
    with Server(folder, "sqlite:///stepwire.db", **settings) as server, proxy(server) as client:
        client.headers["authorization"] = f"Bearer {KEY}"
        yield client


def test_an_event_arrives_while_its_node_runs_and_a_cut_stream_goes_on(http):
    body = {"graph": "endless", "input": {}, "stream_mode": "custom"}
    with http.stream("POST", "/runs", json=body, headers={"accept": "text/event-stream"}) as stream:
        first, run = next(read_frames(stream)), stream.headers["content-location"]
    assert (first.data["payload"], http.get(run).json()["status"]) == ("started", "running")
    with http.stream("GET", f"{run}/stream", headers={"last-event-id": str(first.id)}) as stream:
        http.post(f"{run}/cancel")
        (last,) = read_frames(stream)
    assert (last.event, last.data["status"]) == ("end", "cancelled")


def test_a_body_up_to_the_limit_gets_through(http):
    body = {"graph": "fork", "input": {"text": "a" * (16 * 2**20 - 100)}}
    assert http.post("/runs", json=body).status_code == 201


def test_a_server_without_credentials_stays_closed(start_server):
    with proxy(start_server(config=CONFIG)) as client:
        assert client.get("/graphs", headers={"origin": str(client.base_url)}).status_code == 200
        assert client.get("/graphs", headers={"host": "agents.example.com"}).status_code == 403
