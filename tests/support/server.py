"""A real `stepwire` process, and a client for it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from threading import Condition, Thread
from typing import Any, NamedTuple

import httpx
import psutil

from tests.support.ports import free_port

PATIENCE = 60


def until(condition):
    """For what the database shows, and nothing announces."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)


def have_ended(processes):
    """A zombie counts, since in a container nobody may be there to reap an orphan."""

    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return not any(map(lives, processes))


class Frame(NamedTuple):
    id: int
    event: str
    data: Any


def read_frames(response):
    """The Server-Sent Events of a streamed response, as they arrive."""
    fields, rest = {}, b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            name, _, value = line.decode().partition(": ")
            if name:
                fields[name] = value
            elif not line and fields:
                yield Frame(int(fields["id"]), fields["event"], json.loads(fields["data"]))
                fields = {}


class Server:
    """`settings` are those of `Settings`, and can be changed between starts."""

    def __init__(self, folder, database_url, *, command=("serve",), env=None, **settings):
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"database_url": database_url, **settings}
        self.env = env or {}
        self.launcher = [sys.executable, "-m", "stepwire_server"]
        self.process = None
        self.log = ""
        self.http = httpx.Client(
            base_url=self.url,
            timeout=PATIENCE,
            trust_env=False,
            verify=False,  # Loading the certificates is slow, and nothing here uses TLS.
            limits=httpx.Limits(max_connections=None),
        )
        self._command = command
        self._logged = Condition()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def spawn(self):
        """Start the process without waiting for it."""
        inherited = {key: value for key, value in os.environ.items() if "STEPWIRE_" not in key}
        settings = {f"STEPWIRE_{name.upper()}": str(value) for name, value in self.settings.items()}
        self.log = ""
        self.process = subprocess.Popen(
            [*self.launcher, *self._command, "--port", str(self.port)],
            cwd=self.folder,
            env=inherited | settings | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._reader = Thread(target=self._read_log, args=[self.process], daemon=True)
        self._reader.start()
        return self

    def start(self):
        self.spawn().wait_for_log("Listening on")
        return self

    def wait_for_log(self, text):
        with self._logged:
            self._logged.wait_for(lambda: text in self.log or self.process.stdout.closed, PATIENCE)
        assert text in self.log, f"The server never logged {text!r}:\n{self.log}"

    def wait_for_exit(self):
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return code

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.wait_for_exit()

    def kill(self):
        if self.process:
            self.process.kill()
            self.wait_for_exit()

    def restart(self):
        assert self.stop() == 0, self.log
        return self.start()

    def executors(self):
        return psutil.Process(self.process.pid).children()

    def get(self, path, **params):
        return self._json(self.http.get(path, params=params))

    def post(self, path, body=None, **params):
        return self._json(self.http.post(path, json=body, params=params))

    def send_and_leave(self, method, path, body=None):
        """For a request that the test keeps from being answered."""
        with suppress(httpx.ReadTimeout):
            self.http.request(method, path, json=body, timeout=httpx.Timeout(PATIENCE, read=0.5))

    def submit(self, graph, input, **fields):
        """Post a run, and return it as it was accepted."""
        return self.post("/runs", {"graph": graph, "input": input, **fields})

    def run(self, graph, input, **fields):
        """Post a run, and return it once it has ended."""
        return self.post("/runs", {"graph": graph, "input": input, **fields}, wait=PATIENCE)

    def resume(self, run, **body):
        return self.post(f"/threads/{run['thread_id']}/resume", body, wait=PATIENCE)

    def wait(self, run):
        return self.get(f"/runs/{run['run_id']}", wait=PATIENCE)

    def follow(self, run, **params):
        """The run's frames, as they arrive."""
        with self.http.stream("GET", f"/runs/{run['run_id']}/stream", params=params) as response:
            assert response.status_code == 200, response.read()
            yield from read_frames(response)

    def _json(self, response):
        assert response.is_success, f"{response.status_code} {response.text}\n{self.log}"
        return response.json()

    def _read_log(self, process):
        for line in process.stdout:
            with self._logged:
                self.log += line
                self._logged.notify_all()
        with self._logged:
            process.stdout.close()
            self._logged.notify_all()
