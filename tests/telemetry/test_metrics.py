import re
from contextlib import closing
from pathlib import Path
from time import monotonic

from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.pages import DEPLOYING
from tests.support.postgres import Postgres
from tests.support.server import PATIENCE

CONFIG = Path(__file__).with_name("stepwire.json")


def scrape(server):
    """Each sample under its name, without the prefix, and its labels' values."""
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {
        " ".join([sample.name.removeprefix("stepwire_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def expect(server, wanted):
    """A process lets go of a run or a stream a moment after the client has had its answer."""
    deadline = monotonic() + PATIENCE
    while not wanted.items() <= (found := scrape(server)).items() and monotonic() < deadline:
        pass
    assert {name: found.get(name) for name in wanted} == wanted
    return found


def test_metrics_follow_the_work(start_server, new_database):
    server = start_server(new_database(), config=CONFIG, max_running_runs=1)
    expect(server, {"runs_ended_total nested success": 0, "queue_depth worker": 0})
    done = server.run("nested", {"text": "a"})
    server.post(f"/runs/{done['run_id']}/drain")
    server.post(f"/runs/{done['run_id']}/cancel")
    server.run("failing", {"text": "a"})
    running = server.submit("endless", {}, thread_id="a", stream_mode="custom")
    waiting = [server.submit("endless", {}, thread_id=name) for name in "aab"]
    with closing(server.follow(running)) as frames:
        next(frames)
        busy = {
            "runs_ended_total nested success": 1,
            "runs_ended_total failing error": 1,
            "runs_executing": 1,
            "runs_open running": 1,
            "runs_open pending": 3,
            "queue_depth worker": 1,
            "queue_depth thread": 2,
            "open_streams": 1,
            "run_seconds_count nested": 1,
            "database_up": 1,
        }
        found = expect(server, busy)
    assert 0 < found["queue_age_seconds worker"] < found["queue_age_seconds thread"] < PATIENCE
    assert found["step_seconds_count nested"] >= 2
    assert found["commit_seconds_bucket +Inf"] == found["commit_seconds_count"] > 0
    for run in (*waiting, running):
        server.post(f"/runs/{run['run_id']}/cancel", wait=PATIENCE)
    idle = dict.fromkeys(["open_streams", "runs_executing", "queue_age_seconds thread"], 0)
    expect(server, idle | {"runs_ended_total endless cancelled": 4})

    exposed = re.findall(r"^# TYPE (stepwire_\w+)", server.http.get("/metrics").text, re.MULTILINE)
    assert set(exposed) == set(re.findall(r"^\| `(stepwire_\w+)`", DEPLOYING, re.MULTILINE))


def test_metrics_outlast_the_database(start_server, postgres):
    with Postgres() as own:
        server = start_server(own.create_database(), config=CONFIG)
        server.run("nested", {"text": "a"})
    wanted = {"database_up": 0, "runs_ended_total nested success": 1}
    assert "queue_depth worker" not in expect(server, wanted)
