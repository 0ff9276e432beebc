"""Kills a server at random under load, and checks that no client could tell.

    python -m tests.chaos.chaos --kills 200 [--postgres] [--seed 1]

Each client takes turns on a thread of its own: it posts a run, follows it, and answers its
question, repeating any request that a kill cuts off. Every run must end as it would have without
the kills, and every stream must be the stored one, apart from what a `restart` event withdraws.
"""

import argparse
import json
import random
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, pairwise, takewhile
from pathlib import Path
from threading import Event
from time import sleep

import httpx

from stepwire_server.storage.events import IDS_PER_ATTEMPT
from tests.chaos.graphs import expected_events, expected_work
from tests.support.postgres import Postgres
from tests.support.server import Server

CLIENTS = 8
TURNS_PER_THREAD = 5
TERMINATE_SHARE = 0.1


class Client:
    def __init__(self, server, name, server_is_up, done):
        self.server = server
        self.name = name
        self.server_is_up = server_is_up
        self.done = done
        self.choose = random.Random(name)
        self.tally = Counter()

    def work(self):
        logs = defaultdict(list)
        for turn in takewhile(lambda _: not self.done.is_set(), count()):
            thread = f"{self.name}-{turn // TURNS_PER_THREAD}"
            self.take_turn(thread, f"job {turn}", logs[thread])
        return self.tally

    def take_turn(self, thread, job, log):
        request = {
            "graph": "chaos",
            "thread_id": thread,
            "input": {"job": job, "round": 0, "log": [f"{job} posted"]},
            "stream_mode": ["custom", "values"],
            "subgraphs": True,
            "durability": self.choose.choice(["async", "async", "sync", "exit"]),
        }
        run, frames = self.see_through("/runs", request, f"{thread} {job}")
        log += [f"{job} posted", *expected_work(job)]
        assert (run["status"], run["output"]["log"]) == ("interrupted", log), run
        custom = {frame.data["payload"] for frame in frames if frame.event == "custom"}
        assert custom == expected_events(job), run

        answer = {"answers": {run["interrupts"][0]["id"]: f"{job} answered"}}
        run, _ = self.see_through(f"/threads/{thread}/resume", answer, f"{thread} {job} answer")
        log.append(f"{job} answered")
        assert (run["status"], run["output"]["log"]) == ("success", log), run
        assert self.retry(self.server.get, f"/threads/{thread}/state")["values"] == run["output"]

    def see_through(self, path, body, key):
        """The run once it has ended, and its stored frames."""
        response = self.retry(
            self.server.http.post, path, json=body, headers={"idempotency-key": key}
        )
        assert response.status_code == 201, response.text
        seen = self.follow(response.json())
        run, stored = self.retry(self.server.wait, response.json()), self.follow(response.json())
        check_stream(seen, stored)
        self.tally.update(runs=1, events=len(stored), recovered=run["attempt"] > 1)
        return run, stored

    def follow(self, run):
        frames = []

        def read_on():
            while not frames or frames[-1].event != "end":
                frames.extend(self.server.follow(run, after=frames[-1].id if frames else 0))

        self.retry(read_on)
        return frames

    def retry(self, request, *args, **kwargs):
        while True:
            self.server_is_up.wait()
            try:
                return request(*args, **kwargs)
            except httpx.TimeoutException:
                raise
            except httpx.TransportError:
                if self.done.is_set() and self.server.process.poll() is not None:
                    raise
                sleep(0.01)


def check_stream(seen, stored):
    for frames in (seen, stored):
        for before, after in pairwise(frames):
            new_attempt = after.event == "restart" and after.id % IDS_PER_ATTEMPT == 1
            assert after.id == before.id + 1 or (new_attempt and after.id > before.id), (
                before,
                after,
            )
    by_id = {frame.id: frame for frame in seen}
    assert all(by_id.get(frame.id) == frame for frame in stored), (
        "A stored event was not delivered."
    )
    # What was seen and never stored is the tail of an attempt that a kill cut off.
    for lost in by_id.keys() - {frame.id for frame in stored}:
        assert next(frame for frame in stored if frame.id > lost).event == "restart", lost


def run_chaos(folder, database_url, kills, seed):
    """Raises if anything was lost or wrong. Returns what was done."""
    config = Path(folder, "stepwire.json")
    config.write_text(
        json.dumps({"graphs": {"chaos": f"{Path(__file__).with_name('graphs.py')}:graph"}})
    )
    choose, up, done, tally = random.Random(seed), Event(), Event(), Counter()
    # Under `exit`, a run makes no progress until it ends, however innocent it is.
    with (
        Server(folder, database_url, max_crashes=1000) as server,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        clients = [Client(server, f"{seed}-{number}", up, done) for number in range(CLIENTS)]
        working = [pool.submit(client.work) for client in clients]
        try:
            while tally["kills"] < kills and not any(future.done() for future in working):
                up.set()
                sleep(choose.uniform(0.01, 0.7))
                up.clear()
                if choose.random() < TERMINATE_SHARE:
                    assert server.stop() == 0, server.log
                    tally["shutdowns"] += 1
                else:
                    server.kill()
                    tally["kills"] += 1
                assert "ERROR" not in server.log, server.log
                server.start()
        finally:
            done.set()
            up.set()
        for future in working:
            tally += future.result()
        for status in ("pending", "running"):
            assert server.get("/runs", status=status)["runs"] == []
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = "sqlite:///chaos.db"
        if options.postgres:
            url = stack.enter_context(Postgres(durable=True)).create_database()
        print(dict(run_chaos(folder, url, options.kills, options.seed)))


if __name__ == "__main__":
    main()
