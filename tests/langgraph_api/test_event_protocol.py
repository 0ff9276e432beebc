"""The event protocol: through the Python SDK, and frame by frame."""

import warnings
from contextlib import closing
from uuid import uuid4

import pytest

from tests.langgraph_api.chatting import Gate, all_flavours, say, texts
from tests.support.server import read_frames

CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "custom"]


class Conversation:
    def __init__(self, server):
        self.path = f"/langgraph/threads/{uuid4()}"
        self._server = server

    def command(self, method, **params):
        body = {"id": 1, "method": method, "params": params}
        return self._server.post(f"{self.path}/commands", body)

    def start(self, graph, text):
        return self.command("run.start", assistant_id=graph, input=say(text))

    def events(self, **subscription):
        body = {"channels": CHANNELS, **subscription}
        with self._server.http.stream("POST", f"{self.path}/stream/events", json=body) as response:
            assert response.status_code == 200
            for frame in read_frames(response):
                del frame.data["params"]["timestamp"]
                yield frame.data

    def until_end(self, **subscription):
        with closing(self.events(**subscription)) as events:
            return take_run(events)


def take_run(events):
    """The events up to the end of a run."""
    taken = []
    for event in events:
        taken.append(event)
        is_root = event["method"] == "lifecycle" and not event["params"]["namespace"]
        if is_root and event["params"]["data"]["event"] != "running":
            break
    return taken


def data_of(events, method):
    return [event["params"]["data"] for event in events if event["method"] == method]


@pytest.fixture
def talk(server):
    return Conversation(server)


def session(client, graph):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return client.threads.stream(assistant_id=graph)


@all_flavours
async def test_the_sdk_streams_a_reply(client):
    async with session(client, "chat") as thread:
        await thread.run.start(input=say("hi"))
        replies = [reply async for reply in thread.messages]
        assert [await reply.text for reply in replies] == ["You said: hi"]
        assert texts(await thread.output) == ["hi", "You said: hi"]


async def test_replies_that_overlap_are_not_mixed(client):
    async with session(client, "duet") as thread:
        await thread.run.start(input=say("hi"))
        replies = [reply async for reply in thread.messages]
        assert {await reply.text for reply in replies} == {"You said: hi", "Me too"}


@all_flavours
def test_a_tool_call_and_its_approval(talk):
    talk.start("chat", "refund")
    events = talk.until_end()
    call = {"id": "call_1", "name": "refund"}
    assert [{**data, "index": None} for data in data_of(events, "messages")[1:-1]] == [
        {"index": None, "event": f"content-block-{event}", key: value}
        for event, key, value in (
            ("start", "content", {"type": "tool_call_chunk", "index": 0, **call, "args": ""}),
            ("delta", "delta", {"type": "tool-call-delta", "args": '{"order":'}),
            ("delta", "delta", {"type": "tool-call-delta", "args": '"A1"}'}),
            ("finish", "content", {"type": "tool_call", **call, "args": {"order": "A1"}}),
        )
    ]
    assert [event["method"] for event in events[-2:]] == ["input.requested", "lifecycle"]
    answer = {"interrupt_id": data_of(events, "input.requested")[0]["interrupt_id"], "response": 1}

    accepted = talk.command("input.respond", responses=[answer])
    later = talk.until_end()
    assert events[-1]["seq"] <= accepted["meta"]["applied_through_seq"] < later[0]["seq"]
    assert data_of(later, "input.answered") == [{"interrupt_ids": [answer["interrupt_id"]]}]
    started, finished = data_of(later, "tools")
    assert (started["input"], finished["output"]["content"]) == ({"order": "A1"}, "1")
    assert talk.command("input.respond", **answer)["error"] == "no_such_interrupt"
    assert talk.until_end(since=events[-1]["seq"]) == later


def test_every_stream_numbers_an_event_alike(talk):
    talk.start("desk", "hi")
    events = talk.until_end()
    seqs = [event["seq"] for event in events]
    assert seqs == sorted(set(seqs))
    lifecycle = talk.until_end(channels=["lifecycle"])
    assert lifecycle == [event for event in events if event["method"] == "lifecycle"]
    steps = [data["event"] for data in data_of(lifecycle, "lifecycle")]
    assert steps == ["running", "started", "completed", "completed"]
    root = talk.until_end(namespaces=[[]], depth=0)
    assert root == [event for event in events if not event["params"]["namespace"]]
    assert data_of(events, "custom") == [{"payload": {"counted": True}}]
    assert data_of(root, "updates")[0]["node"] == "inner"
    for position in range(0, len(events) - 1, 3):
        assert talk.until_end(since=seqs[position]) == events[position + 1 :]


def test_numbers_are_not_used_again_after_a_crash(server, talk):
    gate, seen = Gate(server), []
    talk.start("chat", gate.text)
    with closing(talk.events()) as events:
        while not any(
            data.get("delta", {}).get("text") == "said: " for data in data_of(seen, "messages")
        ):
            seen.append(next(events))
    gate.restart_server("crash")
    rest = talk.until_end(since=seen[-1]["seq"])
    assert texts(data_of(rest, "values")[-1]) == [gate.text, gate.reply]
    known = {event["seq"]: event for event in seen + rest}
    replay = talk.until_end()
    assert replay == [known[event["seq"]] for event in replay]


def test_a_stream_waits_for_its_thread_and_ends_with_it(server, talk):
    body = {"channels": ["lifecycle"]}
    with server.http.stream("POST", f"{talk.path}/stream/events", json=body) as response:
        events = (frame.data for frame in read_frames(response))
        for text, outcome in (("hi", "completed"), ("fail", "failed")):
            talk.start("chat", text)
            assert data_of(take_run(events), "lifecycle")[-1]["event"] == outcome
        server.http.delete(talk.path)
        assert list(events) == []


def test_a_replay_does_not_undo_an_edit(server, talk):
    talk.start("chat", "hi")
    talk.until_end()
    server.post(f"{talk.path}/state", {"values": {"turns": 5}})
    assert [event["method"] for event in talk.until_end()] == ["lifecycle", "lifecycle"]


@pytest.mark.parametrize(
    ("method", "params", "error", "cause"),
    [
        ("state.fork", {}, "unknown_command", "state.fork"),
        ("run.start", {}, "invalid_argument", "params.assistant_id"),
        ("run.start", {"assistant_id": "nope"}, "invalid_argument", "The graphs are"),
        ("run.start", {"assistant_id": "chat", "webhook": "/x"}, "not_supported", "webhooks"),
        ("input.respond", {}, "invalid_argument", "interrupt_id"),
    ],
)
def test_a_bad_command_is_answered_in_its_envelope(talk, method, params, error, cause):
    answer = talk.command(method, **params)
    assert (answer["type"], answer["id"], answer["error"]) == ("error", 1, error)
    assert cause in answer["message"]
