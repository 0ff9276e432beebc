"""Messages and subgraphs as the streams translate them, for what the test graphs don't produce."""

from types import SimpleNamespace

import pytest

from stepwire import message_to_wire
from stepwire.messages import CHUNK, Reply
from stepwire_server.json_text import dumps, loads
from stepwire_server.langgraph_api.bodies import SubscriptionQuery
from stepwire_server.langgraph_api.messages import wire_json, wire_message
from stepwire_server.langgraph_api.streams.classic import RunFrames
from stepwire_server.langgraph_api.streams.protocol_event import ProtocolEvent
from stepwire_server.langgraph_api.streams.subgraphs import Subgraphs
from stepwire_server.langgraph_api.streams.subscribers import Subscriber
from stepwire_server.storage.events import RESTART, Event

TOKEN = {
    "role": "assistant",
    "id": "m",
    "type": CHUNK,
    "content": "word",
    "tool_call_chunks": [],
    "chunk_position": None,
}


@pytest.mark.parametrize(
    "fields",
    [{}, {"chunk_position": "last"}, {"tool_call_chunks": [{"index": 0}]}, {"name": "Bo"}],
)
def test_a_token_has_the_engines_flat_form(fields):
    assert wire_message(TOKEN | fields) == message_to_wire(TOKEN | fields)


def test_only_messages_are_rewritten():
    results = dumps({"results": [{"id": "1", "content": "text"}]})
    assert wire_json("values", results) is results
    message = {"id": "1", "content": "text", "type": "human"}
    assert loads(wire_json("values", dumps({"last": message}))) == {
        "last": message_to_wire(message)
    }


def test_a_replys_usage_is_the_sum_of_its_chunks():
    usages = [
        {"input_tokens": 9, "output_tokens": 0, "input_token_details": {"cache_read": 4}},
        None,
        {"input_tokens": 0, "output_tokens": 5},
    ]
    chunks = [wire_message(TOKEN | {"usage_metadata": usage}) for usage in usages]
    reply = Reply(chunks[0])
    for chunk in chunks:
        reply.add(chunk)
    assert reply.message()["usage_metadata"] == usages[0] | {"output_tokens": 5}


async def test_a_reply_that_starts_over_under_its_id_is_not_doubled():
    async def follow(*_):
        yield [Event(1, "messages", (), dumps(TOKEN))]
        yield [Event(2, RESTART, (), dumps({"attempt": 2, "reason": "crash"}))]
        yield [Event(3, "messages", (), dumps(TOKEN))]

    service = SimpleNamespace(runs=SimpleNamespace(follow=follow))
    frames = RunFrames(SimpleNamespace(id="run", events_expired=False), ["messages"], 0)
    first, _, again = [chunk async for chunk in frames.chunks(service, subgraphs=False)]
    assert again == first.replace(b"id: 1", b"id: 3")


def test_a_task_ends_its_own_subgraphs_innermost_first():
    subgraphs = Subgraphs()
    started = [event.ns for ns in [("a:1", "b:2"), ("a:3",)] for event in subgraphs.open(ns)]
    assert started == [("a:1",), ("a:1", "b:2"), ("a:3",)]
    task = {"name": "a", "id": "1", "result": None, "error": None, "interrupts": []}
    ended = subgraphs.close_with(Event(1, "tasks", (), dumps(task)))
    assert [event.ns for event in ended] == [("a:1", "b:2"), ("a:1",)]
    assert [event.ns for event in subgraphs.close("failed")] == [("a:3",)]


def test_any_name_stays_text_in_a_frame():
    name, subscriber = '100%d "é"\n', Subscriber(SubscriptionQuery(channels=["updates"]), "run")
    frame = subscriber.frame(ProtocolEvent("updates", (name,), name, name), 7)
    _, data, id_line = frame.strip().split(b"\n")
    event = loads(data.removeprefix(b"data: "))
    del event["params"]["timestamp"]
    assert event["params"] == {"namespace": [name], "node": name, "data": name}
    assert (event["event_id"], event["seq"], id_line) == ("synth:run:7", 7, b"id: 7")
