"""What the libraries and the database cost by themselves, where the table's rows have a floor."""

import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter

import aiohttp

from benchmarks.service import servers, workloads
from benchmarks.service.clients import Client


def launch(root, postgres):
    ours = servers.stepwire(root, postgres)
    script = Path(__file__).with_name("floor_app.py")
    return replace(ours, command=[sys.executable, str(script), ours.database_url])


async def seconds_to_first_event(url, samples):
    times, body = [], {"input": {"count": 0}}
    async with aiohttp.ClientSession() as session:
        for _ in range(samples):
            await workloads.idle()
            began = perf_counter()
            async for batch in Client(session, url).frames("POST", "/runs", body, "values"):
                times.append(perf_counter() - began)
                assert batch == [body], batch
    return median(times)
