"""Kills and freezes a busy server's processes at random, and checks that no client could tell.

    python -m tests.chaos.chaos --kills 500 [--postgres] [--langgraph] [--seed 1]

Each client takes turns on a thread of its own: it posts a run, follows it, and answers its
question, repeating any request that a kill cuts off. Every run must end as it would have without
the kills, and every stream must be the stored one, apart from what a `restart` event withdraws.
No process may outlive its server.
"""

import argparse
import json
import random
import signal
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, pairwise, takewhile
from pathlib import Path
from threading import Event
from time import sleep

import httpx
import psutil

from stepwire_server.storage.events import IDS_PER_ATTEMPT
from tests.chaos.graphs import expected_events, expected_work
from tests.support.postgres import Postgres
from tests.support.server import Server, have_ended, until

CLIENTS = 8
TURNS_PER_THREAD = 5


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


class Saboteur:
    """Each mishap is a method. `server_is_up` is clear while the server is down."""

    def __init__(self, server, seed):
        self.server = server
        self.server_is_up = Event()
        self.choose = random.Random(seed)
        self.tally = Counter()

    def strike_until(self, kills, must_stop):
        """The mishaps are dealt like cards, so that even a short round has every kind."""
        deck = [self.kill_executor] * 4 + [self.kill_server] * 2
        deck += [self.freeze_executor, self.freeze_executor_and_kill_server, self.shut_down]
        while True:
            for mishap in self.choose.sample(deck, len(deck)):
                if self.tally["kills"] >= kills or must_stop():
                    return
                self.server_is_up.set()
                sleep(self.choose.uniform(0.01, 0.7))
                mishap()
                self.tally.update({mishap.__name__: 1, "kills": mishap != self.shut_down})

    def kill_executor(self):
        self._signal_an_executor(signal.SIGKILL)

    def freeze_executor(self):
        frozen = self._signal_an_executor(signal.SIGSTOP)
        until(lambda: have_ended([frozen]))

    def kill_server(self):
        with self._restarting():
            self.server.kill()

    def freeze_executor_and_kill_server(self):
        self._signal_an_executor(signal.SIGSTOP)
        self.kill_server()

    def shut_down(self):
        with self._restarting():
            assert self.server.stop() == 0, self.server.log

    def _signal_an_executor(self, number):
        while True:
            with suppress(IndexError, psutil.NoSuchProcess):  # It is between two of them.
                executor = self.choose.choice(self.server.executors())
                # Until its exec, a child is a copy of the server, which waits for that exec.
                if "stepwire_server.executor" in executor.cmdline():
                    executor.send_signal(number)
                    return executor
            sleep(0.01)

    @contextmanager
    def _restarting(self):
        self.server_is_up.clear()
        yield
        until(lambda: not processes_in(self.server.folder))
        assert "ERROR" not in self.server.log, self.server.log
        assert "Traceback" not in self.server.log, self.server.log
        self.server.settings["executors"] = self.choose.choice([1, 2])
        self.server.start()


def processes_in(folder):
    wanted = str(Path(folder).resolve())
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == wanted]


def run_chaos(folder, database_url, kills, seed, *, by_langgraph=False):
    """Raises if anything was lost or wrong. Returns what was done."""
    config = Path(folder, "stepwire.json")
    module = Path(__file__).with_name("langgraph_graphs.py" if by_langgraph else "graphs.py")
    config.write_text(json.dumps({"graphs": {"chaos": f"{module}:graph"}}))
    with Server(folder, database_url) as server, ThreadPoolExecutor(CLIENTS) as pool:
        saboteur, done = Saboteur(server, seed), Event()
        up = saboteur.server_is_up
        clients = [Client(server, f"{seed}-{number}", up, done) for number in range(CLIENTS)]
        working = [pool.submit(client.work) for client in clients]
        try:
            saboteur.strike_until(kills, lambda: any(future.done() for future in working))
        finally:
            done.set()
            up.set()
        tally = sum((future.result() for future in working), saboteur.tally)
        for status in ("pending", "running"):
            assert server.get("/runs", status=status)["runs"] == []
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--langgraph", action="store_true", help="build the graph with LangGraph")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = "sqlite:///chaos.db"
        if options.postgres:
            url = stack.enter_context(Postgres(durable=True)).create_database()
        tally = run_chaos(folder, url, options.kills, options.seed, by_langgraph=options.langgraph)
        print(dict(tally))


if __name__ == "__main__":
    main()
