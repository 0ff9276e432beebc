"""Clients that say nothing, or never finish."""

import select
import socket
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.service.helpers import at_once
from tests.service.test_streams import peak_memory
from tests.support.server import PATIENCE, until

MIB = 2**20
on_linux = pytest.mark.skipif(not psutil.LINUX, reason="Reads limits and memory from /proc.")


def post(size, path="/runs"):
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: {size}\r\n\r\n".encode()


@pytest.fixture
def connect():
    with ExitStack() as connections:

        def connect(server, first=b""):
            connection = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
            connections.enter_context(connection).sendall(first)
            return connection

        yield connect


def answer(connection):
    with suppress(ConnectionResetError):
        return connection.recv(4096)
    return b""


def trickle(connection):
    """A byte at a time, until the server answers or hangs up."""
    for _ in range(PATIENCE * 10):
        if select.select([connection], [], [], 0.1)[0]:
            return answer(connection)
        connection.sendall(b"a")
    pytest.fail("The server put up with it.")


def under_limits(server, soft, hard):
    server.stop()
    limit = f"ulimit -Sn {soft}; ulimit -Hn {hard}"
    server.launcher = ["sh", "-c", f'{limit}; exec "$@"', "-", sys.executable, *server.launcher[1:]]
    return server.start()


def test_unfinished_requests_time_out_and_waiting_ones_dont(start_server, config, connect, gates):
    server = start_server(config=config, request_timeout_seconds=0.4)
    gates.shut("add")
    run = server.submit("counter", {"port": gates.port})
    wait = f"GET /runs/{run['run_id']}?wait=60 HTTP/1.1\r\nhost: localhost\r\n\r\n"
    waiting, silent = connect(server, wait.encode()), connect(server)
    unfinished = connect(server, post(100, "/langgraph/runs") + b"{")

    assert trickle(connect(server, b"GET /health HTTP/1.1\r\nname: ")) == b""
    assert trickle(connect(server, post(10_000))).startswith(b"HTTP/1.1 408")
    assert answer(unfinished).startswith(b"HTTP/1.1 408")
    assert answer(silent) == b""
    gates.open("add")
    assert answer(waiting).startswith(b"HTTP/1.1 200")


def test_endless_headers_are_refused(start_server, config, connect):
    connection = connect(start_server(config=config), b"GET /health HTTP/1.1\r\nname: ")
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.sendall(b"a" * 2**16)


@on_linux
def test_unfinished_bodies_take_bounded_memory(start_server, config, connect):
    server = start_server(config=config, max_body_bytes=4 * MIB, request_timeout_seconds=1)
    before = peak_memory(server)

    def send_most(_):
        with suppress(ConnectionError):
            return answer(connect(server, post(4 * MIB) + b" " * (4 * MIB - 1)))

    at_once(40, send_most)
    assert peak_memory(server) - before < 80 * MIB
    assert server.run("echo", {"value": "x" * MIB})["status"] == "success"


def test_large_bodies_that_come_together_all_arrive(start_server, config):
    server = start_server(config=config, max_body_bytes=MIB)
    runs = at_once(20, lambda _: server.run("echo", {"value": "x" * 10**6}))
    assert {run["status"] for run in runs} == {"success"}


@on_linux
def test_the_server_takes_all_descriptors_and_says_when_none_is_left(start_server, config, connect):
    server = under_limits(start_server(config=config), soft=64, hard=128)
    assert psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_NOFILE) == (128, 128)
    first, *_ = [connect(server) for _ in range(128)]
    server.wait_for_log("out of file descriptors")
    assert answer(first) == b""
    until(lambda: psutil.Process(server.process.pid).num_fds() < 128)
    assert server.get("/health")
