"""What executors cost and gain: python -m benchmarks.service.executors [--baseline CHECKOUT]

All sides are up at once and take turns, so that a change in the machine's mood reaches each alike.
"""

import argparse
import asyncio
import os
import tempfile
from base64 import b64encode
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter

import aiohttp
import uvloop

from benchmarks.service import servers, workloads
from benchmarks.service.clients import NativeClient
from benchmarks.service.distance import at_a_distance
from benchmarks.service.report import ROWS, Row, markdown
from tests.support.postgres import Postgres

_ROWS = (
    *ROWS,
    Row("lone", "A 5-step run, alone (ms)", 1e3, 1),
    Row("busy", "Runs that add up a million numbers, 8 clients (a second)", 1, 1),
    Row("health", "Slowest `/health` while a node blocks for 1 s (ms)", 1e3, 1),
)


async def seconds_for_lone_run(client):
    began = perf_counter()
    for _ in range(50):
        await workloads.one_short_run(client)
    return (perf_counter() - began) / 50


async def busy_runs_a_second(client, seconds):
    async def compute(client):
        output = await client.run(await client.new_thread(), "compute", {"count": 1_000_000})
        assert output["count"] == 499_999_500_000, output

    return await workloads.runs_a_second(client, compute, 8, seconds)


async def slowest_health_check(client):
    blocking = asyncio.create_task(client.run(await client.new_thread(), "block", {"count": 1}))
    slowest = 0
    while not blocking.done():
        began = perf_counter()
        await client.request("GET", "/health")
        slowest = max(slowest, perf_counter() - began)
        await asyncio.sleep(0.01)
    await blocking
    return slowest


async def measure(launches, options):
    samples = {name: defaultdict(list) for name in launches}
    work = {
        "first": lambda client: workloads.seconds_to_first_event(client, 11),
        "lone": seconds_for_lone_run,
        "runs": lambda client: workloads.short_runs_a_second(client, options.seconds),
        "events": workloads.events_a_second,
        "busy": lambda client: busy_runs_a_second(client, options.seconds),
        "health": slowest_health_check,
    }
    async with AsyncExitStack() as stack:
        clients = {}
        for name, launch in launches.items():
            server, figures = await stack.enter_async_context(servers.restarted(launch))
            samples[name].update({key: [figure] for key, figure in figures.items()})
            session = await stack.enter_async_context(aiohttp.ClientSession())
            clients[name] = NativeClient(session, server.url)
        for key in options.only or work:
            for _ in range(options.rounds):
                for name, client in clients.items():
                    samples[name][key].append(await work[key](client))
    return {name: {key: median(it) for key, it in side.items()} for name, side in samples.items()}


def sides(options):
    """By name, the environment of each."""
    for checkout in options.baseline:
        yield checkout.name, servers.from_checkout(checkout)
    for number in options.executors:
        yield f"`--executors {number}`", {"STEPWIRE_EXECUTORS": str(number)}
    if options.encrypted:
        yield "With a key", {"STEPWIRE_ENCRYPTION_KEY": b64encode(os.urandom(32)).decode()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--baseline", type=Path, nargs="+", default=[], help="other checkouts")
    parser.add_argument("--executors", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--encrypted", action="store_true", help="add a side with a key")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--distance", type=float, default=0, help="ms to PostgreSQL and back")
    parser.add_argument("--only", nargs="+", help="keys of rows")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="of each round")
    options = parser.parse_args()
    with ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = stack.enter_context(Postgres(durable=True)) if options.postgres else None
        if options.distance:
            postgres = stack.enter_context(at_a_distance(postgres, options.distance / 1e3))
        launches = {}
        for name, env in sides(options):
            launches[name] = launch = servers.stepwire(root, postgres)
            launch.env |= env
            launch.graphs += ("compute", "block")
        results = uvloop.run(measure(launches, options))
    rows = (
        [row.title, *(row.text(figures[row.key]) for figures in results.values())]
        for row in _ROWS
        if all(row.key in figures for figures in results.values())
    )
    print(markdown(["Work", *results], rows))


if __name__ == "__main__":
    main()
