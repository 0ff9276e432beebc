"""Prints how a cluster scales, and what a run costs its database: python -m benchmarks.cluster

Each worker is a `stepwire serve --cluster` with a fixed number of places. Clients post runs to all
of them and wait for the answers, and are enough to keep every place taken.
"""

import argparse
import asyncio
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import aiohttp
import psutil
import uvloop

from benchmarks import cluster_graphs
from benchmarks.service import servers
from benchmarks.service.clients import NativeClient
from tests.support.postgres import Postgres

WARM_UP_SECONDS = 3
CLIENTS_PER_PLACE = 1.25
COUNTERS = "SELECT pg_current_wal_lsn() - '0/0', pg_snapshot_xmax(pg_current_snapshot())"
HEADINGS = (
    "Workers",
    "A run waits (s)",
    "Runs a second",
    "Of what the places allow",
    "Workers' CPU a run (ms)",
    "Database's CPU a run (ms)",
    "Commits a run",
    "WAL a run (kB)",
    "Runs a second for each database core",
)


class Load(NamedTuple):
    workers: int
    places: int
    wait: float


class Usage(NamedTuple):
    seconds: float
    runs: int
    worker_cpu: float
    database_cpu: float
    wal_bytes: int
    commits: int


def cpu_seconds(parent):
    """Of a process and all its children, those that have ended included."""
    total = 0
    for process in (parent, *parent.children()):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


async def measure(load, members, postgres, seconds):
    """What is used up in so many seconds of steady load."""
    postmaster = psutil.Process(
        int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
    )
    finished, stopping = 0, False

    async def keep_running(client, delay):
        nonlocal finished
        await asyncio.sleep(delay)  # So that the runs don't move in step, and share every commit.
        while not stopping:
            output = await client.run(None, "waiting", {"seconds": load.wait, "count": 0})
            assert output["count"] == cluster_graphs.STEPS
            finished += 1

    async def usage():
        counters = await asyncio.to_thread(postgres.sql, postgres.url("postgres"), COUNTERS)
        cpu = sum(cpu_seconds(member.process) for member in members), cpu_seconds(postmaster)
        return Usage(perf_counter(), finished, *cpu, *map(int, counters.split("|")))

    count = round(load.workers * load.places * CLIENTS_PER_PLACE)
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
        asyncio.TaskGroup() as clients,
    ):
        for number, member in enumerate(islice(cycle(members), count)):
            clients.create_task(keep_running(NativeClient(session, member.url), number / count))
        await asyncio.sleep(WARM_UP_SECONDS)
        before = await usage()
        await asyncio.sleep(seconds)
        after, stopping = await usage(), True
    return Usage(*(end - start for start, end in zip(before, after, strict=True)))


def run_cluster(load, root, postgres, seconds):
    launch = replace(
        servers.stepwire(root, postgres),
        env={"STEPWIRE_CLUSTER": "true", "STEPWIRE_MAX_RUNNING_RUNS": str(load.places)},
        source=Path(cluster_graphs.__file__),
        graphs=("waiting",),
    )
    with ExitStack() as stack:
        members = [stack.enter_context(launch.start()) for _ in range(load.workers)]
        return uvloop.run(measure(load, members, postgres, seconds))


def row(load, used):
    rate = used.runs / used.seconds
    return (
        load.workers,
        f"{load.wait:g}",
        f"{rate:,.0f}",
        f"{rate * load.wait / (load.workers * load.places):.0%}" if load.wait else "",
        f"{used.worker_cpu / used.runs * 1e3:.1f}",
        f"{used.database_cpu / used.runs * 1e3:.1f}",
        f"{used.commits / used.runs:.2f}",
        f"{used.wal_bytes / used.runs / 1e3:.1f}",
        f"{used.runs / used.database_cpu:,.0f}",
    )


def print_row(cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--places", type=int, default=100, help="each worker's max_running_runs")
    parser.add_argument("--wait", type=float, default=2, help="seconds that a run waits in all")
    parser.add_argument("--seconds", type=float, default=20, help="how long each row is measured")
    options = parser.parse_args()
    loads = [Load(workers, options.places, options.wait) for workers in (1, 2, 3)]
    loads.append(Load(2, options.places, 0))  # At full speed, where each commit is shared by most.
    print(f"Runs of {cluster_graphs.STEPS} steps, and {options.places} places on each worker.\n")
    print_row(HEADINGS)
    print_row(["---:"] * len(HEADINGS))
    with tempfile.TemporaryDirectory() as root, Postgres(durable=True) as postgres:
        for load in loads:
            print_row(row(load, run_cluster(load, root, postgres, options.seconds)))


if __name__ == "__main__":
    main()
