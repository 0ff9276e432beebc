"""The bundled examples, as a server with no config serves them."""

import pytest

from tests.service.helpers import payloads
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("examples"), "sqlite:///stepwire.db") as running:
        yield running


def test_the_server_says_that_it_serves_the_examples(server):
    assert "bundled examples" in server.log
    names = [graph["name"] for graph in server.get("/graphs")["graphs"]]
    assert names == ["briefing", "approval", "digest", "research", "chat"]


def test_briefing_takes_three_steps_and_its_fetches_overlap(server):
    run = server.run("briefing", {"query": "Oslo"}, stream_mode=["updates", "custom"])
    modes = [frame.event for frame in server.follow(run)]
    assert modes == ["updates", "custom", "custom", "updates", "updates", "updates", "end"]
    assert server.get(f"/threads/{run['thread_id']}/state")["metadata"]["step"] == 3
    assert run["output"]["answer"].count("(demo data)") == 2


@pytest.mark.parametrize(
    ("answer", "outcome"), [("Yes", "sent"), (True, "sent"), ("no", "discarded")]
)
def test_approval_follows_the_answer(server, answer, outcome):
    run = server.run("approval", {"request": "Refund order 17"})
    assert "Refund order 17" in run["interrupts"][0]["value"]["draft"]
    assert server.resume(run, resume=answer)["output"]["outcome"] == outcome


def test_digest_reads_each_section_once_across_a_drain(server):
    text = "Otters hold hands. Otters float in rafts while sleeping.\r\n\r\n" * 20_000
    run = server.submit("digest", {"text": text}, stream_mode="custom")
    frames = server.follow(run)
    first = next(frames)
    assert server.post(f"/runs/{run['run_id']}/drain", wait=60)["status"] == "drained"
    resumed = server.resume(run)
    progress = payloads([first, *frames, *server.follow(resumed)], "custom")
    summary = resumed["output"]["summary"]
    assert [event["section"] for event in progress] == list(range(1, summary["sections"] + 1))
    assert (progress[-1]["percent"], summary["words"], summary["keywords"][0]) == (
        100,
        180_000,
        "otters",
    )


def test_digest_starts_afresh_on_a_used_thread(server):
    run = server.run("digest", {"text": "One short text."})
    again = server.run("digest", {"text": ""}, thread_id=run["thread_id"])
    assert again["output"]["summary"]["words"] == 0


def test_research_fans_out_to_a_subgraph_for_each_topic(server):
    run = server.run(
        "research", {"topics": ["tides", "kelp"]}, stream_mode="custom", subgraphs=True
    )
    namespaces = {frame.data["ns"][0] for frame in server.follow(run) if frame.event == "custom"}
    assert [name.partition(":")[0] for name in namespaces] == ["investigate"] * 2
    assert [line.partition(":")[0] for line in run["output"]["findings"]] == ["tides", "kelp"]
