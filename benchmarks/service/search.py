"""A search by meaning within one user's 1,000 items, among 100,000.

    python -m benchmarks.service.search [--postgres [--binaries FOLDER]]

The embedder only looks a vector up, so the time is that of all but the embedding, over HTTP. For
pgvector, name the `bin` folder of a PostgreSQL that has it. It fails at a median of 20 ms.
"""

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter

from tests.support.postgres import Postgres
from tests.support.server import Server

USERS, ITEMS_EACH, DIMS = 100, 1000, 384
SEARCHES = 200
LIMIT_MS = 20

PROJECT = f"""
from typing import TypedDict

import numpy

from stepwire import START, StateGraph
from stepwire.store import PutOp

VECTORS = numpy.random.default_rng(0).normal(size=({ITEMS_EACH}, {DIMS})).tolist()


class State(TypedDict):
    user: int


def embed(texts):
    return [VECTORS[int(text.split()[-1])] for text in texts]


def fill(state, runtime):
    namespace = "memories", str(state["user"])
    values = ({{"text": f"Something to remember, number {{n}}"}} for n in range({ITEMS_EACH}))
    runtime.store.batch(PutOp(namespace, str(n), value) for n, value in enumerate(values))


graph = StateGraph(State).add_node(fill).add_edge(START, "fill").compile()
"""
CONFIG = {
    "graphs": {"fill": "./project.py:graph"},
    "store": {"index": {"embed": "./project.py:embed", "dims": DIMS, "fields": ["text"]}},
}


def time_search(server, number):
    body = {"namespace_prefix": ["memories", str(number % USERS)], "query": f"number {number}"}
    began = perf_counter()
    found = server.post("/store/search", body)["items"]
    milliseconds = (perf_counter() - began) * 1000
    assert found[0]["key"] == str(number)
    return milliseconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--binaries", type=Path)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "project.py").write_text(PROJECT)
        (folder / "stepwire.json").write_text(json.dumps(CONFIG))
        url = f"sqlite:///{folder}/stepwire.db"
        if arguments.postgres:
            url = stack.enter_context(Postgres(binaries=arguments.binaries)).create_database()
        server = stack.enter_context(Server(folder, url))
        for user in range(USERS):
            assert server.run("fill", {"user": user})["status"] == "success", server.log
        times = sorted(time_search(server, number) for number in range(SEARCHES))
    print(f"Median {median(times):.1f} ms, 95th percentile {times[SEARCHES * 95 // 100]:.1f} ms")
    return median(times) >= LIMIT_MS


if __name__ == "__main__":
    sys.exit(main())
