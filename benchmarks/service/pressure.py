"""Short runs beside clients that each try to use up the server.

    python -m benchmarks.service.pressure [--postgres]

It fails if the server and its executor together pass 1 GiB, if the history is not whole, or if
short runs fall to under half their rate.
"""

import argparse
import asyncio
import socket
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from threading import Event, Thread
from time import perf_counter
from urllib.parse import urlsplit

import aiohttp

from benchmarks.service import servers
from benchmarks.service.clients import NativeClient
from stepwire_server.web.connections import raise_descriptor_limit
from tests.support.postgres import Postgres

MIB = 2**20
MEMORY_CAP = 1024 * MIB
USUAL_SECONDS = 6
CLIENTS = 16
HISTORY_STEPS = 120
STALLED_READERS = 50
SILENT_CONNECTIONS = IDLE_FOLLOWERS = 2000


class PeakMemory(Thread):
    def __init__(self, server):
        super().__init__(daemon=True)
        self.bytes = 0
        self._server, self._closed = server, Event()
        self.start()

    def run(self):
        while not self._closed.wait(0.05):
            self.bytes = max(self.bytes, self._server.memory())

    def close(self):
        self._closed.set()
        self.join()


async def short_runs_per_second(client, meanwhile):
    began, other_work = perf_counter(), asyncio.create_task(meanwhile)

    async def keep_running():
        runs = 0
        while not other_work.done():
            assert await client.run(None, "short", {"count": 5}) == {"count": 0}
            runs += 1
        return runs

    counts = await asyncio.gather(*(keep_running() for _ in range(CLIENTS)))
    other_work.result()
    return sum(counts) / (perf_counter() - began)


async def read_whole_history(client):
    url = f"{client.url}/langgraph/threads/long/history"
    async with client.session.post(url, json={"limit": 1000}) as response:
        size = sum([len(chunk) async for chunk in response.content.iter_any()])
    assert size > HISTORY_STEPS * 4 * MIB


def connect(url, held, paths):
    """Connections that ask for a path each, or for nothing, and never read past the status."""
    address, connections = ("127.0.0.1", urlsplit(url).port), []
    for path in paths:
        connections.append(held.enter_context(socket.create_connection(address, timeout=60)))
        if path:
            connections[-1].sendall(f"GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
    for path, connection in zip(paths, connections, strict=True):
        assert not path or connection.recv(12) == b"HTTP/1.1 200"


async def measure(server, client):
    await client.run(
        "long", "large", {"size": 4 * MIB, "count": HISTORY_STEPS}, stream_mode="updates"
    )
    body = {"graph": "large", "input": {"size": 8 * MIB, "count": 3}}
    stream = f"/runs/{(await client.request('POST', '/runs?wait=60', body))['run_id']}/stream"
    await client.request("POST", "/langgraph/threads", {"thread_id": "idle"})
    usual = await short_runs_per_second(client, asyncio.sleep(USUAL_SECONDS))

    with ExitStack() as held:
        connect(server.url, held, ["/langgraph/threads/idle/stream"] * IDLE_FOLLOWERS)
        connect(server.url, held, [stream, f"/langgraph{stream}"] * (STALLED_READERS // 2))
        await client.run(None, "short", {"count": 1})  # Its answer comes after their frames.
        connect(server.url, held, [None] * SILENT_CONNECTIONS)
        return usual, await short_runs_per_second(client, read_whole_history(client))


async def main(launch):
    with launch.start() as server, closing(PeakMemory(server)) as peak:
        async with aiohttp.ClientSession() as session:
            usual, pressed = await measure(server, NativeClient(session, server.url))
    print(f"Peak memory of the server and its executor: {peak.bytes / MIB:.0f} MiB")
    print(f"Short runs a second: {usual:.0f}, and {pressed:.0f} under pressure")
    return peak.bytes <= MEMORY_CAP and pressed >= usual / 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite")
    arguments = parser.parse_args()
    raise_descriptor_limit()
    with tempfile.TemporaryDirectory() as root, ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if arguments.postgres else None
        source = Path(__file__).with_name("pressure_graphs.py")
        launch = replace(servers.stepwire(root, postgres), source=source, graphs=("short", "large"))
        launch.env["STEPWIRE_REQUEST_TIMEOUT_SECONDS"] = "600"  # Or the silent ones would be gone.
        sys.exit(0 if asyncio.run(main(launch)) else 1)
