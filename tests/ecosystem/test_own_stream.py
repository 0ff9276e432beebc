"""The server runs a graph through the `astream` that its class has."""

import json
import os
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    graphs = {name: f"tests.ecosystem.subclassed:{name}" for name in ("screening", "misbehaving")}
    (folder / "langgraph.json").write_text(json.dumps({"graphs": graphs}))
    path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    with Server(folder, f"sqlite:///{folder}/stepwire.db", env={"PYTHONPATH": path}) as running:
        yield running


def test_it_edits_the_run_across_a_pause_and_a_crash(server):
    paused = server.run("screening", {"log": ["hi"]})
    assert paused["status"] == "interrupted"
    server.kill()
    server.start()
    log = server.resume(paused, resume="yes")["output"]["log"]
    assert log == ["hi", "after 0", "ann"] * 2 + ["yes"]
    again = server.run("screening", {"log": []}, thread_id=paused["thread_id"])
    assert again["output"]["log"][len(log) :] == ["after 7", "ann"]


@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_client_gets_the_events_that_it_yields(server, subgraphs):
    with get_sync_client(url=f"{server.url}/langgraph", api_key=None) as client:
        options = {"stream_mode": "updates", "stream_subgraphs": subgraphs}
        events = list(client.runs.stream(None, "screening", input={"log": []}, **options))
    assert {key for it in events if it.event == "updates" for key in it.data} == {"__interrupt__"}


@pytest.mark.parametrize(
    ("way", "message"),
    [
        ("leaves", "doesn't read a run to the end"),
        ("swallows", "division by zero"),
        ("repeats", "runs it twice"),
        ("moves", "turns to another thread"),
        ("blocks", "a blocking call"),
    ],
)
def test_a_run_that_it_does_not_see_through_is_no_success(server, way, message):
    run = server.run("misbehaving", {"log": [way]})
    assert run["status"] == "error"
    assert message in run["error"]["message"]
