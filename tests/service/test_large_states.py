"""States of megabytes: their limit, their history, and clients that stall while reading them."""

import json
import socket
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.service.test_streams import peak_memory

MIB = 2**20
on_linux = pytest.mark.skipif(not psutil.LINUX, reason="Reads the peak memory from /proc.")


@pytest.fixture
def start(start_server, tmp_path):
    source, config = Path(__file__).with_name("large_graphs.py"), tmp_path / "stepwire.json"
    config.write_text(
        json.dumps({"graphs": {n: f"{source}:{n}" for n in ("growing", "changing", "shrinking")}})
    )
    return partial(start_server, config=config)


@pytest.fixture(params=["stepwire", "langgraph"])
def engine(request):
    pytest.importorskip(request.param)
    return {"ENGINE": request.param, "LANGSMITH_TRACING": "false"}


def peak_of_all(server):
    status = Path(f"/proc/{server.executors()[0].pid}/status").read_text()
    return peak_memory(server) + int(status.partition("VmHWM:")[2].split()[0]) * 1024


def test_a_run_fails_at_the_limit_and_its_thread_goes_on(start, engine):
    server = start(env=engine, max_state_bytes=MIB)
    for durability in ("sync", "async", "exit"):
        for size, steps in ((300_000, 5), (2 * MIB, 1)):
            thread = f"{durability}-{steps}"
            run = partial(server.run, "growing", thread_id=thread, stream_mode="custom")
            assert run({"size": 10, "steps": 1})["status"] == "success"
            error = run({"size": size, "steps": steps}, durability=durability)["error"]
            assert error["type"] == "StateTooLarge", thread
            assert "STEPWIRE_MAX_STATE_BYTES" in error["message"]
            after = run({"size": 10, "steps": 1})
            assert after["status"] == "success", (thread, after["error"])
            assert sum(map(len, after["output"]["parts"])) < MIB


def test_the_limit_holds_for_a_state_that_many_runs_have_built(start, new_database):
    server = start(new_database(), max_state_bytes=MIB, executors=0)
    run = partial(server.run, "growing", {"size": 300_000, "steps": 1}, thread_id="t")
    assert [run()["status"] for _ in range(4)] == ["success"] * 3 + ["error"]
    server.restart()
    assert run()["error"]["type"] == "StateTooLarge"


def test_a_run_may_write_far_more_than_the_limit(start):
    server = start(max_state_bytes=100_000)
    assert server.run("changing", {"size": 40_000, "steps": 20})["status"] == "success"


def test_a_state_larger_than_the_backlog_of_events_works(start):
    server = start(max_event_backlog_bytes=MIB)
    for _ in range(2):
        run = server.run("growing", {"size": 2 * MIB, "steps": 2}, thread_id="t")
    assert len(run["output"]["parts"]) == 4


@on_linux
def test_history_is_whole_and_takes_bounded_memory(start, engine):
    server, steps = start(env=engine), 30
    input = {"size": 2 * MIB, "steps": steps}
    server.run("shrinking", input, thread_id="t", stream_mode="custom", durability="sync")
    server.restart()
    before, path = peak_of_all(server), "/langgraph/threads/t/history"
    states = server.post(path, {"limit": 1000})
    assert [state["metadata"]["step"] for state in states] == list(range(steps, -2, -1))
    assert states[1]["values"]["draft"] == "x" * 2 * MIB + "1"
    assert server.post(path, {"limit": 1, "metadata": {"step": 20}}) == [states[10]]
    assert server.get("/threads/t/history", limit=1000)["next_cursor"]
    assert peak_of_all(server) - before < 250 * MIB


def test_listings_that_are_read_in_parts_are_whole(start, new_database):
    server, input = start(new_database()), {"size": 12_000, "steps": 1}
    threads = [server.run("growing", input)["thread_id"] for _ in range(55)][::-1]
    found = server.post("/langgraph/threads/search", {"limit": 53, "offset": 1})
    assert [thread["thread_id"] for thread in found] == threads[1:54]
    assert [it["thread_id"] for it in server.get("/threads", limit=100)["threads"]] == threads
    runs = [server.run("growing", input, thread_id="t") for _ in range(30)][::-1]
    listed = server.get("/langgraph/threads/t/runs", limit=100, offset=2)
    assert [run["run_id"] for run in listed] == [run["run_id"] for run in runs[2:]]
    page = server.get("/runs", thread_id="t", limit=100)["runs"]
    assert page == runs[: len(page)]


@on_linux
def test_stalled_readers_of_a_large_state_share_it(start):
    server = start(heartbeat_seconds=0.05)
    run = server.run("growing", {"size": 8 * MIB, "steps": 1}, thread_id="t")
    stream, subscription = f"/runs/{run['run_id']}/stream", '{"channels": ["values"]}'
    gets = (stream, f"/langgraph{stream}", f"/runs/{run['run_id']}", "/langgraph/threads/t/state")
    requests = [f"GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n" for path in gets]
    requests.append(
        "POST /langgraph/threads/t/stream/events HTTP/1.1\r\nhost: localhost\r\ncontent-type: "
        f"application/json\r\ncontent-length: {len(subscription)}\r\n\r\n{subscription}"
    )
    server.restart()
    frames = server.follow(run)
    next(frames)
    with ExitStack() as readers:

        def stall(request):
            reader = readers.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            reader.sendall(request.encode())
            assert len(reader.recv(10_000, socket.MSG_WAITALL)) == 10_000

        for request in requests:
            stall(request)
        before = peak_memory(server)
        for request in requests * 8:
            stall(request)
        assert peak_memory(server) - before < 120 * MIB  # A copy for each would be 320.
    assert next(frames).data["payload"] == run["output"]  # No heartbeat has got inside it.
