"""Holds the server under lasting load, and lets its database grow.

python -m benchmarks.service.soak [--runs 100000]
"""

import argparse
import asyncio
import gc
import tempfile
from statistics import quantiles
from time import perf_counter, time

import aiohttp
import uvloop

from benchmarks.service import servers, workloads
from benchmarks.service.clients import NativeClient
from benchmarks.service.report import markdown
from benchmarks.service.wide import timed
from tests.support.postgres import Postgres
from tests.support.stored_size import growth_of

SPEAKERS = 1000
TOKENS = 1200
RAMP_SECONDS = 3
MIB = 2**20


async def speakers(client, server, _):
    """A token's delay runs from when it was due, so it counts a node that is late to write it."""
    delays, peak = [], 0

    async def listen(number):
        await asyncio.sleep(RAMP_SECONDS * number / SPEAKERS)
        async for batch in client.stream(
            await client.new_thread(), "tokens", {"count": TOKENS}, "custom"
        ):
            now = time()
            delays.extend(now - token["due"] for token in batch)

    gc.disable()  # The client's own pauses are not the server's delay.
    listening = asyncio.gather(*map(listen, range(SPEAKERS)))
    while not listening.done():
        peak = max(peak, server.memory())
        await asyncio.wait([listening], timeout=0.5)
    await listening
    gc.enable()
    assert len(delays) == SPEAKERS * TOKENS
    cuts = quantiles(delays, n=100)
    return {
        "1,000 runs of 20 tokens a second: p99 delay (ms)": f"{cuts[98] * 1e3:.0f}",
        "Their worst delay (ms)": f"{max(delays) * 1e3:.0f}",
        "Their peak memory (MiB)": f"{peak / MIB:.0f}",
    }


async def long_chat(client, _, launch):
    figures = {}
    for turns in (200, 2000):
        growth = growth_of(launch.database_url)
        seconds = await workloads.seconds_for_late_turn(client, turns)
        figures[f"A chat of {turns:,} turns: stored (MB), last turn (ms)"] = (
            f"{growth() / 1e6:.2f}, {seconds * 1e3:.1f}"
        )
    return figures


async def many_runs(client, server, _, *, runs):
    async def work(numbers):
        for number in numbers:
            metadata = {"team": number % 10, "ticket": number}
            output = await client.run(str(number), "five_steps", {"count": 0}, metadata=metadata)
            assert output["count"] == 5

    memory, rates, part = [], [], runs // 5
    for first in range(0, runs, part):
        began, numbers = perf_counter(), iter(range(first, first + part))
        await asyncio.gather(*(work(numbers) for _ in range(workloads.CLIENTS)))
        rates.append(f"{part / (perf_counter() - began):.0f}")
        memory.append(f"{server.memory() / MIB:.0f}")
    figures = {
        f"Memory after each fifth of {runs:,} runs (MiB)": ", ".join(memory),
        "Runs a second in each fifth": ", ".join(rates),
    }
    for path in (
        "/threads",
        "/threads?status=interrupted",
        '/threads?metadata={"team":3}',
        '/threads?metadata={"ticket":7}',
        "/runs",
        "/runs?status=error",
        "/runs?graph=chat",
        "/threads/7/history",
    ):
        seconds = await timed(lambda path=path: client.request("GET", path))
        figures[f"Then `GET {path}` (ms)"] = f"{seconds * 1e3:.1f}"
    return figures


async def on_a_new_server(workload, launch, **options):
    with launch.start() as server:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await workload(NativeClient(session, server.url), server, launch, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    work = [(speakers, {}), (long_chat, {}), (many_runs, vars(parser.parse_args()))]
    columns = [{}, {}]
    with tempfile.TemporaryDirectory() as root, Postgres(durable=True) as postgres:
        for column, database in zip(columns, (None, postgres), strict=True):
            for workload, options in work:
                column.update(
                    uvloop.run(
                        on_a_new_server(workload, servers.stepwire(root, database), **options)
                    )
                )
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    print(markdown(["Work", "SQLite", "PostgreSQL"], rows))


if __name__ == "__main__":
    main()
