"""Hosted graphs on several servers."""

import pytest

from tests.cluster.support import TAKEOVER
from tests.service.helpers import payloads

EMPTY = {"log": []}


@pytest.fixture
def member(own_server, postgres):
    url = postgres.create_database()
    return lambda: own_server(url, command=("serve", "--cluster"), takeover_seconds=TAKEOVER)


def test_another_server_takes_over_a_run_with_its_answer_and_its_stream(member, gates):
    doomed = member()
    options = {"config": {"configurable": {"gates": gates.port}}, "durability": "sync"}
    run = doomed.run("nested_questions", EMPTY, **options)
    gates.shut("work")
    body = {"resume": "go", "update": {"log": ["u"]}, "stream_mode": "custom", "subgraphs": True}
    run = doomed.post(f"/threads/{run['thread_id']}/resume", body)
    gates.wait_for("work")
    heir = member()
    doomed.kill()
    gates.open("work")

    frames = list(heir.follow(run))
    assert [frame.event for frame in frames] == ["restart", "custom", "end"]
    assert payloads(frames, "custom") == ["work"]
    run = heir.wait(run)
    assert (run["attempt"], run["interrupts"][0]["value"]) == (2, "read?")
    assert gates.visits == {"first": 1, "work": 2}

    # Either may now execute a run, and neither may go by what it remembers of the thread.
    doomed.start().resume(run, resume=1)
    log = heir.resume(run, resume=2)["output"]["log"]
    assert log == ["u", "first go", "work", "read 1", "delete 2"]
    assert doomed.get(f"/threads/{run['thread_id']}/state")["values"] == {"log": log}
    assert "Traceback" not in doomed.log + heir.log
