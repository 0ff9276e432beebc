"""Prints the table: python -m benchmarks.service [--only NAME...] [--chart FILE]"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import aiohttp
import uvloop

from benchmarks.service import floor, servers, workloads
from benchmarks.service.clients import LangGraphClient, NativeClient
from benchmarks.service.report import PEERS, draw_chart, table
from tests.support.postgres import Postgres
from tests.support.stored_size import growth_of

ROUNDS = 3
SAMPLES = 31


def contenders(root, postgres, options):
    """For each name: how to launch it, its client and the path of its API."""
    ours = {"SQLite": None, "PostgreSQL": postgres}
    for name, database in ours.items():
        yield f"Native, {name}", lambda db=database: servers.stepwire(root, db), NativeClient, ""
    for name, database in ours.items():
        yield (
            f"/langgraph, {name}",
            lambda db=database: servers.stepwire(root, db),
            LangGraphClient,
            "/langgraph",
        )
    yield (
        "Converted, PostgreSQL",
        lambda: servers.stepwire(root, postgres, "langgraph"),
        LangGraphClient,
        "/langgraph",
    )
    yield (
        PEERS[0],
        lambda: servers.aegra(root, postgres, options.aegra.resolve()),
        LangGraphClient,
        "",
    )
    yield (
        PEERS[1],
        lambda: servers.langgraph_dev(root, options.langgraph_dev.resolve()),
        LangGraphClient,
        "",
    )


async def measure(launch, client_class, prefix, options):
    async with (
        servers.restarted(launch) as (server, figures),
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        client = client_class(session, server.url + prefix)
        growth = launch.database_url and growth_of(launch.database_url)
        figures["turn"] = await workloads.seconds_for_late_turn(client, options.turns)
        figures["stored"] = growth and growth()
        figures["first"] = await workloads.seconds_to_first_event(client, SAMPLES)
        runs = [await workloads.short_runs_a_second(client, options.seconds) for _ in range(ROUNDS)]
        events = [await workloads.events_a_second(client) for _ in range(ROUNDS)]
    return figures | {"runs": median(runs), "events": median(events)}


async def measure_floor(launch):
    async with servers.restarted(launch) as (server, figures):
        return figures | {"first": await floor.seconds_to_first_event(server.url, SAMPLES)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aegra", type=Path, default=Path(".venv-aegra"), help="its environment")
    parser.add_argument("--langgraph-dev", type=Path, default=Path(".venv-langgraph-dev"))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of contenders' names")
    parser.add_argument("--seconds", type=float, default=4, help="of each round of short runs")
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as root, Postgres(durable=True) as postgres:
        for name, launch, *api in contenders(root, postgres, options):
            if any(part in name for part in options.only):
                print(f"Measuring {name}", file=sys.stderr)
                results[name] = uvloop.run(measure(launch(), *api, options))
        floors = {
            f"Floor, {name}": uvloop.run(measure_floor(floor.launch(root, database)))
            for name, database in (("SQLite", None), ("PostgreSQL", postgres))
        }
    print(table(results), table(floors), sep="\n\n")
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
