"""Following a run: from any id, at any time, at any speed."""

import random
from itertools import islice

import psutil
import pytest

from tests.service.helpers import at_once, payloads, read_until, refusal
from tests.support.server import read_frames

MB = 10**6


def numbers(frames):
    return [payload[0] for payload in payloads(frames, "custom")]


def test_an_event_arrives_while_its_node_is_still_running(server, gates):
    gates.shut("a")
    body = {"graph": "steps", "input": {"port": gates.port}, "stream_mode": "custom"}
    with server.http.stream(
        "POST", "/runs", json=body, headers={"accept": "text/event-stream"}
    ) as response:
        frames = read_frames(response)
        assert next(frames) == (1, "custom", {"ns": [], "mode": "custom", "payload": "in a"})
        assert server.get(response.headers["content-location"])["status"] == "running"
        gates.open("a")
        assert [frame.event for frame in frames] == ["custom", "custom", "end"]


def test_a_run_that_names_no_modes_shows_values_and_records_more(server):
    run = server.run("steps", {"total": 0})
    path = f"/runs/{run['run_id']}/stream"
    frames = list(server.follow(run))
    assert [frame.event for frame in frames] == ["values"] * 4 + ["end"]
    assert frames[-1].data == {
        "run_id": run["run_id"],
        "status": "success",
        "interrupts": [],
        "error": None,
    }
    both = list(server.follow(run, stream_mode="updates,custom"))
    assert [frame.event for frame in both] == ["custom", "updates"] * 3 + ["end"]
    assert list(server.follow(run, stream_mode=["custom", "updates"])) == both
    assert refusal(server.http.get(path, params={"stream_mode": "debug"})) == (422, "not_recorded")
    assert refusal(server.http.get(path, params={"subgraphs": True})) == (422, "not_recorded")
    assert refusal(server.http.get(path, params={"stream_mode": "odd"})) == (422, "invalid_request")
    assert server.http.get(path, headers={"last-event-id": str(frames[-1].id)}).status_code == 204


def test_every_mode_reads_back_from_every_id_as_it_was_sent_live(server, thread):
    modes = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug"]
    for turn in range(3):
        message = {"role": "user", "content": f"{turn} é " * 200}
        body = {"graph": "nested_chat", "input": {"messages": [message]}, "thread_id": thread}
        with server.http.stream(
            "POST",
            "/runs",
            json=body | {"stream_mode": modes, "subgraphs": True},
            headers={"accept": "text/event-stream"},
        ) as response:
            live = list(read_frames(response))
    assert {frame.event for frame in live} == {*modes, "end"} - {"custom"}
    run = live[-1].data
    for index, frame in enumerate(live[:-1]):
        assert list(server.follow(run, after=frame.id)) == live[index + 1 :]
    assert server.wait(run)["output"] == payloads(live, "values")[-1]


def test_reconnecting_gives_exactly_the_rest_of_100_000_events(own_server, gates):
    server, count = own_server(), 100_000
    gates.shut("half")
    run = server.submit("flood", {"count": count, "port": gates.port}, stream_mode="custom")
    gates.wait_for("half")
    choose = random.Random(1)
    for after in choose.sample(range(count // 2 - 100), 5):
        frames = islice(server.follow(run, after=after), 100)
        assert numbers(frames) == list(range(after, after + 100))

    follower = server.follow(run, after=count // 2)
    assert next(follower).data["payload"][0] == count // 2
    gates.open("half")
    assert numbers(follower) == list(range(count // 2 + 1, count))
    server.restart()
    for after in (0, choose.randrange(count), count - 1, count):
        assert numbers(server.follow(run, after=after)) == list(range(after, count))


def test_many_followers_get_the_same_events(server):
    run = server.submit("flood", {"count": 2000}, stream_mode="custom")
    assert at_once(20, lambda _: numbers(server.follow(run))) == [list(range(2000))] * 20


def test_a_client_that_leaves_does_not_stop_the_run(server, gates):
    gates.shut("b")
    run = server.submit("steps", {"port": gates.port}, stream_mode="custom")
    frames = server.follow(run)
    read_until(frames, "in b")
    frames.close()
    gates.open("b")
    assert server.wait(run)["status"] == "success"


def test_an_idle_stream_gets_heartbeats(start_server, config, gates):
    server = start_server(config=config, heartbeat_seconds=0.01)
    gates.shut("add")
    run = server.submit("counter", {"port": gates.port}, stream_mode="custom")
    with server.http.stream("GET", f"/runs/{run['run_id']}/stream") as response:
        assert next(response.iter_lines()) == ": heartbeat"


def peak_memory(server):
    with open(f"/proc/{server.process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


@pytest.mark.skipif(not psutil.LINUX, reason="Reads the peak memory from /proc.")
def test_a_stalled_reader_of_200_mb_costs_under_30_mb_and_loses_nothing(own_server):
    server = own_server()
    list(server.follow(server.run("flood", {"count": 100, "size": 10_000}, stream_mode="custom")))
    before = peak_memory(server)
    run = server.submit("flood", {"count": 20_000, "size": 10_000}, stream_mode="custom")
    frames = server.follow(run)
    assert next(frames).id == 1
    assert server.wait(run)["status"] == "success"
    rest = [frame.data["payload"][0] for frame in frames if frame.event == "custom"]
    assert rest == list(range(1, 20_000))
    assert peak_memory(server) - before < 30 * MB


@pytest.mark.skipif(not psutil.LINUX, reason="Reads the peak memory from /proc.")
def test_ended_runs_do_not_keep_their_states_in_memory(start_server, config):
    server, input = start_server(config=config), {"value": "x" * MB}
    before = peak_memory(server)
    for _ in range(200):
        assert server.run("failing", input)["status"] == "error"
    assert peak_memory(server) - before < 400 * MB


@pytest.mark.parametrize("graph", ["flood", "async_flood"])
def test_a_node_that_outruns_storage_waits(own_server, graph):
    server = own_server(max_event_backlog_bytes=MB)
    run = server.run(graph, {"count": 2000, "size": 5000}, stream_mode="custom")
    assert run["status"] == "success"
    assert numbers(server.follow(run)) == list(range(2000))
