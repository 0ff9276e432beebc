"""Starts each server as its users would, in a folder of its own, on loopback."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import psutil

from benchmarks.bytecode import SOURCES, compile_stepwire
from tests.support.ports import free_port

SOURCE = Path(__file__).with_name("graphs.py")
GRAPHS = ("five_steps", "events", "chat", "tokens")
QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Launch:
    """How to start one server. Its folder and its database last from one start to the next."""

    command: list[str]
    config_name: str
    ready_path: str
    env: dict[str, str]
    folder: Path
    database_url: str | None
    source: Path = SOURCE
    graphs: tuple[str, ...] = GRAPHS

    @contextmanager
    def start(self):
        shutil.copy(self.source, self.folder / "benchmark_graphs.py")
        config = {"graphs": {name: f"./benchmark_graphs.py:{name}" for name in self.graphs}}
        if self.config_name != "stepwire.json":
            config["dependencies"] = ["."]
        (self.folder / self.config_name).write_text(json.dumps(config))
        port, began = free_port(), perf_counter()
        with (self.folder / "log").open("w") as log:
            process = psutil.Popen(
                [*self.command, "--host", "127.0.0.1", "--port", str(port)],
                cwd=self.folder,
                env=os.environ | QUIET | self.env,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            url = f"http://127.0.0.1:{port}"
            self._wait_until_ready(process, url)
            yield Running(url, process, perf_counter() - began)
        finally:
            _stop(process)

    def _wait_until_ready(self, process, url):
        while process.poll() is None:
            with suppress(OSError), _DIRECT.open(url + self.ready_path, timeout=60):
                return
            sleep(0.01)
        raise RuntimeError(f"{self.command[0]} did not start:\n{(self.folder / 'log').read_text()}")


@dataclass
class Running:
    url: str
    process: psutil.Popen
    seconds_to_ready: float

    def memory(self):
        """The resident bytes of all its processes. What they share counts once for each."""
        return sum(member.memory_info().rss for member in self._family())

    def cpu_seconds(self):
        return sum(sum(member.cpu_times()[:2]) for member in self._family())

    def _family(self):
        return [self.process, *self.process.children(recursive=True)]


@asynccontextmanager
async def restarted(launch):
    """A server that has been restarted, with the figures of its starts and of its idle memory."""
    starts = []
    for _ in range(3):  # The first start, which makes the tables, is not among them.
        with launch.start() as server:
            starts.append(server.seconds_to_ready)
    with launch.start() as server:
        await asyncio.sleep(1)
        start = median([*starts[1:], server.seconds_to_ready])
        yield server, {"start": start, "memory": server.memory()}


def stepwire(root, postgres=None, engine="stepwire"):
    compile_stepwire()
    folder = _folder(root)
    url = postgres.create_database() if postgres else f"sqlite:///{folder}/stepwire.db"
    command = [str(Path(sys.executable).with_name("stepwire")), "serve", "--database-url", url]
    return Launch(command, "stepwire.json", "/ready", {"BENCHMARK_ENGINE": engine}, folder, url)


def from_checkout(checkout):
    """The environment in which Stepwire is another checkout's."""
    compile_stepwire(checkout)
    return {"PYTHONPATH": os.pathsep.join(str(checkout.resolve() / source) for source in SOURCES)}


def aegra(root, postgres, environment):
    url = postgres.create_database()
    env = {"BENCHMARK_ENGINE": "langgraph", "DATABASE_URL": url, "LOG_LEVEL": "WARNING"}
    return Launch(
        [str(environment / "bin/aegra"), "serve"], "aegra.json", "/ready", env, _folder(root), url
    )


def langgraph_dev(root, environment):
    command = [str(environment / "bin/langgraph"), "dev", "--no-browser", "--no-reload"]
    command += ["--n-jobs-per-worker", "100", "--server-log-level", "WARNING"]
    env = {"BENCHMARK_ENGINE": "langgraph", "LOG_LEVEL": "WARNING"}
    return Launch(command, "langgraph.json", "/ok", env, _folder(root), None)


def _folder(root):
    return Path(tempfile.mkdtemp(dir=root))


def _stop(process):
    with suppress(psutil.NoSuchProcess):
        family = [*process.children(recursive=True), process]
        for member in family:
            member.terminate()
        for member in psutil.wait_procs(family, timeout=10)[1]:
            member.kill()
    process.wait()
