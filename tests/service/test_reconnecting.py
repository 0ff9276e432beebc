"""Clients whose stream or wait is cut short by the server's own trouble."""

import sys
from pathlib import Path

from tests.support.postgres import Postgres
from tests.support.server import Server, read_frames

HOST_APP = f"""
from contextlib import asynccontextmanager
from runpy import run_path

from fastapi import FastAPI

from stepwire_server import create_app

graphs = run_path({str(Path(__file__).with_name("graphs.py"))!r})
agents = create_app(graphs={{"counter": graphs["counter"]}})


@asynccontextmanager
async def lifespan(app):
    async with agents.state.service:
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/agents", agents)
"""


def test_an_event_source_is_not_turned_away_in_an_outage(start_server, config, postgres):
    with Postgres() as database:
        server = start_server(database.create_database(), config=config)
        path = f"/runs/{server.run('counter', {})['run_id']}/stream"
        headers = {"accept": "text/event-stream", "last-event-id": "1"}
        database.stop()
        answer = server.http.get(path, headers=headers)
        assert (answer.status_code, answer.content) == (200, b"")
        assert answer.headers["content-type"].startswith("text/event-stream")
        assert server.http.get(path).status_code == 503
        database.start()
        assert list(read_frames(server.http.get(path, headers=headers)))[-1].event == "end"


def test_a_wait_that_the_hosts_shutdown_cuts_short_says_so(tmp_path, gates):
    (tmp_path / "main.py").write_text(HOST_APP)
    server = Server(tmp_path, f"sqlite:///{tmp_path}/stepwire.db", command=["main:app"])
    server.launcher = [sys.executable, "-m", "uvicorn"]
    gates.shut("add")
    body = {"assistant_id": "counter", "input": {"port": gates.port}}
    try:
        server.spawn().wait_for_log("Uvicorn running")
        with server.http.stream("POST", "/agents/langgraph/runs/wait", json=body) as answer:
            server.process.terminate()
            answer.read()
    finally:
        server.__exit__()
    assert answer.json()["__error__"]["error"] == "ServerStopping"
