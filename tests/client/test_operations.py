"""Each operation, against a real server."""

import asyncio
import dataclasses
import inspect
import pickle
import subprocess
import sys
from contextlib import aclosing
from typing import get_args
from uuid import uuid4

import pytest
from pydantic import BaseModel

import stepwire
import stepwire_client
from stepwire_client import AsyncClient, Client, ClientError, Event, RunError
from stepwire_server import model
from stepwire_server.api import bodies, responses


async def collect(items):
    return [item async for item in items]


async def until_holding(client, run):
    async with aclosing(client.stream(run, "custom")) as events:
        async for event in events:
            if event.payload == "holding":
                return


async def test_a_run_is_started_and_waited_for(client):
    run = await client.start("echo", {"value": 2**70}, metadata={"team": "a"})
    ended = await client.wait(run.run_id)
    assert (ended.status, ended.output["log"], ended.metadata) == (
        "success",
        [2**70],
        {"team": "a"},
    )
    assert run.created_at <= ended.ended_at
    assert await client.get_run(run) == ended


async def test_a_failed_run_is_an_answer(client):
    run = await client.run("fail", {})
    assert run.error == RunError(type="ValueError", message="No such city.", node="explode")
    assert "No such city." in (await client.state(run)).tasks[0].error


async def test_models_are_sent_as_json(client):
    class City(BaseModel):
        name: str

    assert (await client.run("echo", {"value": City(name="Å")})).output["value"] == {"name": "Å"}


async def test_every_kind_of_line_break_stays_inside_its_event(client):
    text = "a\u2028b\u2029c\x85d\x0be\x0cf\r\n\ndata: 1\n\n🙂" * 20_000
    events = await collect(client.stream(await client.start("echo", {"value": text}), "custom"))
    assert [event.mode for event in events] == ["custom", "end"]
    assert events[0].payload == text


async def test_a_flood_arrives_whole_and_can_be_entered_anywhere(client):
    run = await client.start("flood", {"value": 3000}, stream_mode="custom")
    *events, end = await collect(client.stream(run))
    assert [event.payload for event in events] == list(range(3000))
    assert end.payload["status"] == "success"
    assert await collect(client.stream(run, after=events[-2].id)) == [events[-1], end]
    assert await collect(client.stream(run, after=end.id)) == []


async def test_tokens_have_text(client):
    run = await client.start("talk", {"value": ["Hel", "lo"]})
    events = await collect(client.stream(run, ["messages", "updates"]))
    assert "".join(event.text for event in events) == "Hello"


def test_the_text_of_content_blocks():
    content = ["a", {"type": "reasoning", "text": "hidden"}, {"type": "text", "text": "b"}]
    assert Event(1, "messages", [], [{"content": content}, {}]).text == "ab"


async def test_a_question_is_answered_once(client):
    asked = await client.run("ask", {}, thread_id=f"é ?#%41 {uuid4()}")
    (question,) = (await client.get_thread(asked)).interrupts
    resumed = await client.wait(await client.resume(asked, {question.id: None}))
    assert resumed.output["log"] == [None]
    with pytest.raises(ClientError) as raised:
        await client.resume(asked.thread_id, {question.id: "again"})
    assert (raised.value.status, raised.value.code) == (409, "interrupt_not_open")


async def test_drain_and_resume(client, gate):
    run = await client.start("held", {"value": str(gate)})
    await until_holding(client, run)
    with pytest.raises(ClientError, match="still running") as raised:
        await client.wait(run, timeout=0.05)
    assert raised.value.code == "wait_timeout"
    await client.drain(run)
    gate.touch()
    assert (await client.wait(run)).status == "drained"
    assert (await client.state(run)).next == ["after"]
    assert (await client.wait(await client.resume(run))).status == "success"


async def test_cancel_with_rollback(client, gate):
    run = await client.start("held", {"value": str(gate)})
    await until_holding(client, run)
    assert (await client.wait(await client.cancel(run, rollback=True))).status == "cancelled"
    assert await collect(client.history(run)) == []


async def test_listings_go_through_every_page(client):
    label = {"batch": str(uuid4())}
    runs = [await client.run("echo", {"value": n}, metadata=label) for n in range(5)]
    threads = await collect(client.threads(metadata=label, status="idle", page_size=2))
    assert [thread.run_id for thread in threads] == [run.run_id for run in reversed(runs)]
    thread_id = runs[0].thread_id
    later = [await client.run("echo", {"value": n}, thread_id=thread_id) for n in range(2)]
    assert await collect(client.runs(thread_id=thread_id, page_size=1)) == [*later[::-1], runs[0]]
    light = await collect(client.runs(thread_id=thread_id, output=False))
    assert [run.output for run in light] == [None] * 3
    history = await collect(client.history(thread_id, page_size=2))
    assert [state.metadata["step"] for state in history] == list(range(7, -2, -1))


async def test_state_is_read_edited_and_deleted(client):
    run = await client.run("echo", {"value": 1})
    before = await client.state(run)
    assert (await client.update_state(run, {"value": 2})).values["value"] == 2
    assert (await client.state(run, checkpoint_id=before.checkpoint_id)).values == before.values
    await client.delete_thread(run)
    with pytest.raises(ClientError, match="thread_not_found"):
        await client.state(run)


async def test_subgraphs(client):
    run = await client.run("nested", {}, subgraphs=True)
    (task,) = (await client.state(run, subgraphs=True)).tasks
    assert task.state.next == (await client.state(run, ns=task.ns)).next == ["question"]
    assert (await collect(client.stream(run, "updates")))[0].ns == [task.ns]
    assert "nested" in [graph.name for graph in await client.graphs()]


async def test_a_given_idempotency_key_gets_the_same_run(client):
    key = str(uuid4())
    first, again, other = [
        await client.run("echo", {"value": 1}, **options)
        for options in ({"idempotency_key": key}, {"idempotency_key": key}, {})
    ]
    assert first.run_id == again.run_id != other.run_id


@pytest.mark.parametrize("value", [float("nan"), {1, 2}, "\ud800"])
async def test_an_input_that_is_not_json_is_refused(client, value):
    with pytest.raises(ClientError, match="not JSON"):
        await client.start("echo", {"value": value})


@pytest.mark.parametrize("thread_id", ["", "..", "a/state"])
async def test_an_id_never_leads_to_another_route(client, thread_id):
    with pytest.raises(ClientError, match="can't be the id"):
        await client.get_thread(thread_id)


async def test_many_streams_leave_room_to_steer(server, gate):
    async with AsyncClient(server.url) as client:
        run = await client.start("held", {"value": str(gate)})
        streams = [client.stream(run, "custom") for _ in range(110)]
        await asyncio.gather(*map(anext, streams))
        await client.cancel(run)
        rests = await asyncio.gather(*map(collect, streams))
    assert {events[-1].payload["status"] for events in rests} == {"cancelled"}


async def test_the_blocking_client_works_inside_an_event_loop(server):
    with Client(server.url) as client:
        run = client.start("flood", {"value": 5}, stream_mode="custom")
        assert next(client.stream(run)).payload == 0
        assert len(list(client.stream(run))) == 6


def test_the_two_clients_have_the_same_face():
    names = [name for name in vars(AsyncClient) if not name.startswith("_")]
    assert names == [name for name in vars(Client) if not name.startswith("_")]
    assert inspect.signature(Client) == inspect.signature(AsyncClient)


@pytest.mark.parametrize("name", ["Run", "Thread", "State", "Task", "Graph", "Interrupt"])
def test_answers_have_the_servers_fields(name):
    fields = dataclasses.fields(getattr(stepwire_client, name))
    assert {field.name for field in fields} == getattr(
        responses, name.replace("State", "EditedState")
    ).model_fields.keys()


def test_options_and_names_are_the_servers():
    start = stepwire_client.StartOptions.__annotations__.keys() ^ bodies.RunRequest.model_fields
    resume = (
        stepwire_client.ResumeOptions.__annotations__.keys() ^ bodies.ResumeRequest.model_fields
    )
    assert start == {"graph", "input", "idempotency_key"}
    assert resume == {"resume", "answers", "idempotency_key"}
    for home, name in ((stepwire, "StreamMode"), (model, "RunStatus"), (model, "ThreadStatus")):
        assert set(get_args(getattr(stepwire_client, name))) == set(get_args(getattr(home, name)))


def test_an_error_can_cross_processes():
    assert vars(pickle.loads(pickle.dumps(ClientError("a", "b", 404)))) == {
        "code": "a",
        "detail": "b",
        "status": 404,
    }


def test_the_client_imports_nothing_of_the_server():
    check = (
        "import sys, stepwire_client;"
        "assert not {'stepwire', 'stepwire_server', 'pydantic'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
