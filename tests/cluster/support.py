"""A cluster of real processes, and ways to look into its database."""

import json
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.postgres import find_binaries
from tests.support.server import Server, until

TAKEOVER = 3
NO_POLLING = 3600
"""As `takeover_seconds`, it leaves a test nothing but notifications to pass by."""

_SOURCE = Path(__file__).parents[1] / "service" / "graphs.py"
_GRAPHS = ("steps", "counter", "approval", "blocking", "poison", "flood", "memory", "echo")
_PLUG = "sync_wait"


def freeze(server):
    server.process.send_signal(signal.SIGSTOP)


def wake(server):
    server.process.send_signal(signal.SIGCONT)


def start_steps(server, gates, *, held_in):
    gates.shut(held_in)
    run = server.submit("steps", {"port": gates.port}, durability="sync", stream_mode="custom")
    gates.wait_for(held_in)
    return run


class Cluster(ExitStack):
    """`settings` are those of every member."""

    def __init__(self, folder, postgres, **settings):
        super().__init__()
        self.url = postgres.create_database()
        self.settings = {"database_url": self.url, "takeover_seconds": TAKEOVER, **settings}
        self.members = []
        self._folder = folder
        self._postgres = postgres

    def member(self, command=("serve", "--cluster"), graphs=_GRAPHS, **settings):
        """Not started yet."""
        config = self._folder / f"member-{len(self.members)}.json"
        config.write_text(json.dumps({"graphs": {name: f"{_SOURCE}:{name}" for name in graphs}}))
        server = Server(
            self._folder, command=command, **{"config": config} | self.settings | settings
        )
        self.members.append(self.push(server))
        return server

    def server(self, **settings):
        return self.member(**settings).start()

    def worker(self, **settings):
        return self.member(("worker",), **settings).start()

    def front(self, gates):
        """A server that executes nothing: its one place is taken by a run that never ends."""
        server = self.server(graphs=(*_GRAPHS, _PLUG), max_running_runs=1)
        gates.shut("wait")
        server.submit(_PLUG, {"port": gates.port})
        gates.wait_for("wait")
        return server

    def sql(self, statement):
        return self._postgres.sql(self.url, statement)

    def job(self, run, column="status"):
        """A column of the run's job, or "" if it has none."""
        wanted = f"dedupe_key = '{run['run_id']}'"
        return self.sql(f"SELECT {column} FROM stepwire_pgqueuer WHERE {wanted}")

    def outlast_takeover(self, run):
        """Return once the run's job has been kept by one worker for twice the takeover time."""
        kept = f"heartbeat > updated + interval '{2 * TAKEOVER} s'"
        until(lambda: self.job(run, kept) == "t")

    def wait_for_lock_waiters(self, count):
        waiters = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        until(lambda: int(self.sql(f"SELECT count(*) FROM {waiters}")) >= count)

    @contextmanager
    def holding(self, statement):
        """Keep a transaction open after this statement, with its locks."""
        with self._session(f"BEGIN; {statement}"):
            yield

    @contextmanager
    def listening(self):
        """Yields a list, which after the block has a line for each notification in it."""
        heard = []
        with self._session("LISTEN stepwire_news") as psql:
            yield heard
            output, _ = psql.communicate("SELECT;")
        heard += [line for line in output.splitlines() if "notification" in line]

    def freeze_while_deleting(self, server, run):
        """Leave it frozen inside a transaction that has locked the run's thread."""
        with self.holding("SELECT FROM stepwire_runs FOR UPDATE"):
            server.send_and_leave("DELETE", f"/threads/{run['thread_id']}")
            self.wait_for_lock_waiters(1)
            freeze(server)

    def assert_nothing_went_wrong(self):
        for member in self.members:
            assert "Traceback" not in member.log, member.log

    @contextmanager
    def _session(self, statement):
        """A `psql` that has executed the statement, and stays connected."""
        command = [find_binaries() / "psql", self.url, "-XAtq"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as psql:
            print(f"{statement}; SELECT 'done';", file=psql.stdin, flush=True)
            assert "done\n" in iter(psql.stdout.readline, "")
            yield psql
