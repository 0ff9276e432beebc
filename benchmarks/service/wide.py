"""Times every other route, mode and interface, on small and large inputs, on an idle server.

python -m benchmarks.service.wide
"""

import asyncio
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import get_args
from uuid import uuid4

import aiohttp
import uvloop

from benchmarks.service import servers
from benchmarks.service.clients import NativeClient
from benchmarks.service.graphs import prose
from benchmarks.service.report import markdown
from stepwire import Durability, StreamMode
from stepwire_client import Client
from tests.support.postgres import Postgres

GRAPHS = (
    "five_steps",
    "five_sync_steps",
    "long_chain",
    "loop",
    "events",
    "tokens",
    "question",
    "memory",
)
MEGABYTE = " ".join(map(prose, range(2500)))[: 10**6]
ZERO = {"count": 0}


async def timed(act, prepare=None):
    """The median of as many calls as fit in half a second, and of three at least."""
    times = []
    while len(times) < 3 or (sum(times) < 0.5 and len(times) < 100):
        arguments = [await prepare()] if prepare else []
        began = perf_counter()
        await act(*arguments)
        times.append(perf_counter() - began)
    return median(times)


class Cases:
    """Each group yields a title, the call to time, and perhaps one that prepares its argument."""

    def __init__(self, client):
        self.client = client

    async def run(self, graph, input, expected="success", **options):
        body = {"graph": graph, "input": input, **options}
        run = await self.client.request("POST", "/runs?wait=600", body)
        assert run["status"] == expected, run
        return run

    async def count(self, mode, method, path, body=None):
        return sum([len(batch) async for batch in self.client.frames(method, path, body, mode)])

    async def runs(self):
        for durability in get_args(Durability):
            yield (
                f"5 steps, `{durability}`",
                lambda own=durability: self.run("five_steps", ZERO, durability=own),
            )
        yield "5 sync steps", lambda: self.run("five_sync_steps", ZERO)
        yield "5 steps on a 1 MB state", lambda: self.run("five_steps", ZERO | {"text": MEGABYTE})
        yield "A chain of 1,000 nodes", lambda: self.run("long_chain", ZERO)
        yield "100 store writes and reads in a node", lambda: self.run("memory", {"count": 100})

        async def answer(run):
            path = f"/threads/{run['thread_id']}/resume?wait=60"
            assert (await self.client.request("POST", path, {"resume": "yes"}))["output"][
                "text"
            ] == "yes"

        yield "Answer an interrupt", answer, lambda: self.run("question", ZERO, "interrupted")
        for verb in ("drain", "cancel"):
            yield (
                f"{verb.title()} a run, until it has ended",
                lambda run, verb=verb: self.stop(run, verb),
                self.endless,
            )

    async def endless(self):
        body = {"graph": "loop", "input": ZERO | {"until": 10_000}}
        return await self.client.request("POST", "/runs", body)

    async def stop(self, run, verb):
        stopped = await self.client.request("POST", f"/runs/{run['run_id']}/{verb}?wait=60")
        assert stopped["status"].startswith(verb), stopped

    async def streams(self):
        async def follow(mode, graph, input):
            body = {"graph": graph, "input": input, "stream_mode": mode}
            assert await self.count(mode, "POST", "/runs", body) >= 1000

        many = {"custom": "events", "messages": "tokens"}
        for mode in get_args(StreamMode):
            graph, input = (many[mode], {"count": 1000}) if mode in many else ("long_chain", ZERO)
            title = f"Stream `{mode}`: 1,000 {'events' if mode in many else 'steps'}"
            yield title, lambda call=(mode, graph, input): follow(*call)

        async def replay(run, count):
            assert await self.count("custom", "GET", f"/runs/{run['run_id']}/stream") == count

        async def crowd():
            body = {"graph": "events", "input": {"count": 2000}, "stream_mode": "custom"}
            run = await self.client.request("POST", "/runs", body)
            await asyncio.gather(*(replay(run, 2000) for _ in range(100)))

        stored = await self.run("events", {"count": 100_000}, stream_mode="custom")
        yield "Replay 100,000 events", lambda: replay(stored, 100_000)
        yield "100 followers of 2,000 events", crowd

    async def reads(self):
        threads = {
            "small thread": await self.run("five_steps", ZERO),
            "1 MB state": await self.run("five_steps", ZERO | {"text": MEGABYTE}),
            "10,000 checkpoints": await self.run("loop", ZERO | {"until": 10_000}),
        }
        request = self.client.request
        for size, run in threads.items():
            path, edit = f"/threads/{run['thread_id']}", {"values": {"count": 10_000}}
            page = await request("GET", f"{path}/history?limit=1000")
            earlier = page["checkpoints"][-1]["checkpoint_id"]
            yield f"Get a run, {size}", lambda run=run: request("GET", f"/runs/{run['run_id']}")
            yield f"Get the state, {size}", lambda path=path: request("GET", f"{path}/state")
            past = f"{path}/state?checkpoint_id={earlier}"
            yield f"Get a past state, {size}", lambda past=past: request("GET", past)
            yield f"A page of history, {size}", lambda path=path: request("GET", f"{path}/history")
            yield (
                f"Edit the state, {size}",
                lambda path=path, edit=edit: request("POST", f"{path}/state", edit),
            )
        yield "Describe a graph of 1,000 nodes", lambda: request("GET", "/graphs/long_chain")
        yield (
            "Delete a thread of 1,000 checkpoints",
            lambda run: request("DELETE", f"/threads/{run['thread_id']}"),
            lambda: self.run("long_chain", ZERO),
        )
        item = {"namespace": ["notes"], "key": str(uuid4()), "value": {"number": 1}}
        yield "Put a store item", lambda: request("PUT", "/langgraph/store/items", item)
        search = {"namespace_prefix": ["notes"], "filter": {"number": 1}}
        yield (
            "Search 100 store items",
            lambda: request("POST", "/langgraph/store/items/search", search),
        )

    async def langgraph(self):
        def request(method, path, body=None):
            return lambda: self.client.request(method, f"/langgraph{path}", body)

        async def tokens():
            body = {"assistant_id": "tokens", "input": {"count": 1000}}
            body["stream_mode"] = ["messages-tuple"]
            assert await self.count("messages", "POST", "/langgraph/runs/stream", body) >= 1000

        for _ in range(100):
            await self.run("five_steps", ZERO, metadata={"listed": True})
        search = {"metadata": {"listed": True}, "limit": 100}
        yield "/langgraph: search 100 threads", request("POST", "/threads/search", search)
        yield "/langgraph: stream 1,000 tokens", tokens
        for size, input in (("small thread", ZERO), ("1 MB state", ZERO | {"text": MEGABYTE})):
            path = f"/threads/{(await self.run('five_steps', input))['thread_id']}"
            yield f"/langgraph: get the state, {size}", request("GET", f"{path}/state")
            yield f"/langgraph: history, {size}", request("POST", f"{path}/history", {})
            yield f"/langgraph: list runs, {size}", request("GET", f"{path}/runs")

    async def interfaces(self):
        def command(*arguments):
            line = [Path(sys.executable).with_name("stepwire"), *arguments]
            return lambda: asyncio.to_thread(subprocess.run, line, check=True, capture_output=True)

        def short_run():
            assert python.wait(python.start("five_steps", ZERO)).status == "success"

        def flood():
            run = python.start("events", {"count": 20_000}, stream_mode="custom")
            assert sum(1 for _ in python.stream(run)) >= 20_000

        url = self.client.url
        with Client(url) as python:
            yield "Python client: start and wait for 5 steps", lambda: asyncio.to_thread(short_run)
            yield "Python client: stream 20,000 events", lambda: asyncio.to_thread(flood)
        yield "`stepwire --help`", command("--help")
        yield (
            "`stepwire run`, 5 steps",
            command("run", "five_steps", "--input", '{"count": 0}', "--url", url),
        )


async def measure(launch):
    launch = replace(launch, source=Path(__file__).with_name("wide_graphs.py"), graphs=GRAPHS)
    figures = {}
    with launch.start() as server:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            cases = Cases(NativeClient(session, server.url))
            for group in (
                cases.runs,
                cases.streams,
                cases.reads,
                cases.langgraph,
                cases.interfaces,
            ):
                async for title, *calls in group():
                    figures[title] = await timed(*calls)
    return figures


def main():
    with tempfile.TemporaryDirectory() as root, Postgres(durable=True) as postgres:
        columns = [
            uvloop.run(measure(servers.stepwire(root, database))) for database in (None, postgres)
        ]
    rows = [[title, *(f"{column[title] * 1e3:,.1f}" for column in columns)] for title in columns[0]]
    print(markdown(["Work (ms)", "SQLite", "PostgreSQL"], rows))


if __name__ == "__main__":
    main()
