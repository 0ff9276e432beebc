"""The rate and the memory of `stepwire import`.

    python -m benchmarks.service.importing [--threads 10000] [--postgres]

Each thread is a copy of one chat of three turns that waits for an answer. A tenth of them are
imported into one database and all into another, and it fails if that takes a tenth more memory.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter, sleep

import psutil
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from benchmarks.service.importing_graphs import graph
from tests.support.postgres import Postgres

GRAPHS = Path(__file__).resolve().with_name("importing_graphs.py")
TURNS = 3
MOST_GROWTH = 1.1


def fill(url, threads):
    """Thread `n` has an id that begins with the last digit of `n`."""
    is_file = url.startswith("sqlite")
    kind = SqliteSaver if is_file else PostgresSaver
    with kind.from_conn_string(url.removeprefix("sqlite:///")) as saver:
        saver.setup()
        chat, config = graph.compile(saver), {"configurable": {"thread_id": "0-0"}}
        for turn in range(TURNS):
            if turn:
                chat.invoke(Command(resume="Yes."), config)
            chat.invoke({"messages": [("user", f"Question {turn}?")]}, config)
        others = ["writes"] if is_file else ["checkpoint_writes", "checkpoint_blobs"]
        for table in "checkpoints", *others:
            columns = saver.conn.execute(f"SELECT * FROM {table} LIMIT 0").description
            rest = ", ".join(column[0] for column in columns[1:])
            saver.conn.execute(
                f"INSERT INTO {table} WITH RECURSIVE numbers(n) AS "
                f"(SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {threads}) "
                f"SELECT (n % 10) || '-' || n, {rest} FROM numbers, {table} WHERE thread_id = '0-0'"
            )
        saver.conn.execute("ANALYZE")
        saver.conn.commit()
        return len(list(saver.list(config)))


def measure(folder, *arguments):
    """The seconds that the command takes, and its peak of resident bytes."""
    command = [sys.executable, "-m", "stepwire_server", "import", *arguments, "--graph", "chat"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("STEPWIRE_")}
    began, peak = perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        sleep(0.02)
    if process.returncode:
        sys.exit("The import failed.")
    return perf_counter() - began, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=10_000)
    parser.add_argument("--postgres", action="store_true", help="as both source and database")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = options.postgres and stack.enter_context(Postgres(durable=True))
        source, small, large = (
            postgres.create_database() if postgres else f"sqlite:///{folder}/{name}.db"
            for name in ("source", "small", "large")
        )
        config = {"graphs": {"chat": f"{GRAPHS}:graph"}}
        (folder / "stepwire.json").write_text(json.dumps(config))
        checkpoints = fill(source, options.threads)
        _, base = measure(folder, source, "--database-url", small, "--prefix", "0")
        seconds, peak = measure(folder, source, "--database-url", large)
        again, _ = measure(folder, source, "--database-url", large)
    print(f"{options.threads:,} threads of {checkpoints} checkpoints, with the command's start:")
    print(f"  import: {seconds:.1f} s, {options.threads / seconds:,.0f} threads a second")
    print(f"  again, with nothing to do: {again:.1f} s")
    print(f"  peak memory: {peak / 2**20:.0f} MiB, and {base / 2**20:.0f} MiB for a tenth of them")
    sys.exit(peak > base * MOST_GROWTH)


if __name__ == "__main__":
    main()
