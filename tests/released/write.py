"""Writes a release's set: `python -m tests.released.write CHECKOUT`.

The checkout's server writes a database of each kind. It then starts on a copy, as a later version
will, and its answers about all that the copy holds are saved beside the database.
"""

import argparse
import os
import re
import shutil
import signal
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

from tests.released.harness import (
    CREDENTIALS,
    ENGINES,
    SETS,
    Postgresql,
    ProjectServer,
    Sqlite,
    output_of,
    save_answers,
    use_library,
)
from tests.released.scenes import Scenes
from tests.support.gates import Gates
from tests.support.postgres import Postgres
from tests.support.server import until

_HELD = [
    f"{engine}-{gate}"
    for engine in ENGINES
    for gate in ("crashed/work1", "crashed-twice/b", "suspended/c")
]
"""The gates at which the runs that a server picks up by itself arrive first."""
_ALL = 1000
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")


class Release:
    def __init__(self, checkout, scratch):
        packages = (str(checkout / name) for name in ("engine", "app", "migrations"))
        self.env = {"PYTHONPATH": os.pathsep.join(packages), "PYTHONDONTWRITEBYTECODE": "1"}
        self._scratch = scratch

    @contextmanager
    def serving(self, database, shut=(), **settings):
        """A server, and the gates that its nodes visit. Leaving kills the server with SIGKILL."""
        with closing(Gates()) as gates:
            gates.shut(*shut)
            with ProjectServer(self._scratch, database, gates, env=self.env, **settings) as server:
                yield server, gates


def fill(release, database):
    """Returns the requests that had an idempotency key, by owner."""
    use_library(database, env=release.env)
    with release.serving(database) as (server, gates):
        _put_item(server, "anyone")
        for engine in ENGINES:
            Scenes(server, gates, engine).breakpoint()

    # On PostgreSQL the first crash is a cluster's, which leaves jobs, and the second leaves none.
    cluster = isinstance(database, Postgresql)
    with release.serving(database, cluster=cluster, **CREDENTIALS) as (server, gates):
        server.act_as("alice")
        for engine in ENGINES:
            Scenes(server, gates, engine).crashed_twice()

    with release.serving(database, _HELD, **CREDENTIALS) as (server, gates):
        both = [Scenes(server, gates, engine) for engine in ENGINES]
        keyed = {"bob": _fill_for_bob(server, both)}
        _fill_for_alice(server, both)
        for engine in ENGINES:
            gates.wait_for(f"{engine}-crashed-twice/b")
        _begin_shutdown(server, both)
    return keyed


def _fill_for_bob(server, both):
    _put_item(server, "bob")
    for scenes in both:
        scenes.queued()
        scenes.breakpoint()  # Every owner has a thread of this id.
    return [scenes.options() for scenes in both]


def _fill_for_alice(server, both):
    _put_item(server, "alice")
    for scenes in both:
        scenes.chat()
        scenes.values()
        scenes.subgraph()
        scenes.breakpoint()
        scenes.sends()
        scenes.forked()
        scenes.forked_in_subgraph()
        scenes.failed()
        scenes.drained()
        scenes.cancelled()
        scenes.crashed()


def _put_item(server, owner):
    """Go on as that owner, who gets an item under the same name as every other owner's."""
    server.act_as(owner)
    item = {"namespace": ["people", "notes"], "key": "me", "value": {"name": owner, "nul": "\0"}}
    server.http.put("/langgraph/store/items", json=item).raise_for_status()


def _begin_shutdown(server, both):
    """It suspends one run for each engine, and waits for those that are held, until the kill."""
    runs = [scenes.suspended() for scenes in both]
    server.process.send_signal(signal.SIGTERM)
    until(lambda: server.http.get("/ready").status_code == 503)
    for scenes in both:
        scenes.let_go("suspended", "b")
    until(lambda: all(server.get(f"/runs/{run['run_id']}")["status"] == "pending" for run in runs))


def record(release, database, keyed):
    started = datetime.now(UTC)

    def reads_of(server, owner):
        server.act_as(owner)
        requests = [*_requests(server), *keyed.get(owner, ())]
        return [
            {"request": request, "answer": _as_of(started, server.answer(**request))}
            for request in requests
        ]

    with release.serving(database, _HELD, **CREDENTIALS) as (server, gates):
        for gate in _HELD:
            gates.wait_for(gate)
        reads = {owner: reads_of(server, owner) for owner in ("alice", "bob")}
    with release.serving(database, _HELD) as (server, _):
        reads["anyone"] = reads_of(server, "anyone")
    return {"held": _HELD, "reads": reads, "library": use_library(database, env=release.env)}


def _requests(server):
    """Those that together read all that the caller owns, through both APIs."""
    yield _get("/threads", limit=_ALL)
    yield _get("/threads", status="interrupted", limit=_ALL)
    yield _get("/threads", metadata='{"team": "care"}')
    yield _get("/runs", limit=_ALL)
    yield _post("/langgraph/threads/search", limit=_ALL)
    yield _post("/langgraph/threads/search", metadata={"team": "sales"})
    yield _post("/langgraph/store/namespaces")
    yield _post("/langgraph/store/items/search", limit=_ALL)
    yield _post("/langgraph/store/items/search", filter={"name": "alice"})
    yield _get("/langgraph/store/items", namespace="people.notes", key="me")
    for thread in server.get("/threads", limit=_ALL)["threads"]:
        yield from _thread_requests(server, f"/threads/{thread['thread_id']}")
    for run in server.get("/runs", limit=_ALL)["runs"]:
        yield from _run_requests(run)


def _thread_requests(server, path):
    for api in ("", "/langgraph"):
        yield _get(f"{api}{path}")
        yield _get(f"{api}{path}/state", subgraphs="true")
    yield _get(f"/langgraph{path}/runs", limit=_ALL)
    history = server.get(f"{path}/history", limit=_ALL)["checkpoints"]
    yield _get(f"{path}/state", checkpoint_id=history[len(history) // 2]["checkpoint_id"])
    subgraphs = {task["ns"] for state in history for task in state["tasks"] if task["ns"]}
    for ns in ("", *sorted(subgraphs)):
        yield _get(f"{path}/history", ns=ns, limit=_ALL)
        yield _post(f"/langgraph{path}/history", checkpoint={"checkpoint_ns": ns}, limit=_ALL)


def _run_requests(run):
    path = f"/runs/{run['run_id']}"
    yield _get(path)
    if run["status"] == "pending":
        return
    stream = _get(f"{path}/stream", stream_mode=",".join(run["stream_mode"]))
    if run["status"] == "running":
        yield stream | {"before_attempt": run["attempt"]}
    else:
        yield stream
        yield _get(f"/langgraph{path}/stream")
        if "messages" in run["stream_mode"]:
            yield _get(f"/langgraph{path}/stream", stream_mode="messages-tuple")


def _get(path, **query):
    return {"path": f"{path}?{urlencode(query)}" if query else path}


def _post(path, **body):
    return {"path": path, "body": body}


def _as_of(moment, answer):
    """Without the fields that hold a later time: picking a run up sets them anew at every start."""

    def is_later(value):
        is_time = isinstance(value, str) and _TIME.fullmatch(value)
        return is_time and datetime.fromisoformat(value) > moment

    if isinstance(answer, dict):
        return {key: _as_of(moment, value) for key, value in answer.items() if not is_later(value)}
    if isinstance(answer, list):
        return [_as_of(moment, item) for item in answer]
    return answer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a clean checkout of the release")
    checkout = parser.parse_args().checkout.resolve()
    if output_of("git", "-C", checkout, "status", "--porcelain"):
        parser.error(f"{checkout} has changes, so its commit would not say what wrote the set.")
    folder = SETS / output_of("git", "-C", checkout, "rev-parse", "--short", "HEAD").strip()
    if folder.exists():
        parser.error(f"{folder} exists, and a release's set is never rewritten.")

    with tempfile.TemporaryDirectory() as temporary, Postgres() as postgres:
        scratch = Path(temporary)
        release, written = Release(checkout, scratch), Path(tempfile.mkdtemp(dir=scratch))
        for new in (
            lambda: Sqlite(Path(tempfile.mkdtemp(dir=scratch))),
            lambda: Postgresql(postgres),
        ):
            original, copy = new(), new()
            keyed = fill(release, original)
            original.save(written)
            copy.restore(written)
            save_answers(written, copy, record(release, copy, keyed))
        shutil.copytree(written, folder)
    print(f"Wrote {folder}.")


if __name__ == "__main__":
    main()
