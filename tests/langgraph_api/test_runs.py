"""The Python SDK's runs, against a real server."""

import asyncio

import pytest
from httpx import HTTPStatusError
from langgraph_sdk import get_client
from langgraph_sdk.errors import ConflictError, NotFoundError

from tests.langgraph_api.chatting import (
    CONFIG,
    Gate,
    all_flavours,
    collect,
    is_mid_reply,
    named,
    new_thread,
    read_until,
    say,
    texts,
    tokens,
)

MODES = ["messages-tuple", "values"]


@all_flavours
async def test_chat_streams_tokens_under_the_id_that_the_state_keeps(client):
    thread = await new_thread(client)
    given = {"messages": [{"role": "user", "content": "hi", "id": "mine"}]}
    modes = [*MODES, "updates", "custom"]
    parts = await collect(client.runs.stream(thread, "chat", input=given, stream_mode=modes))

    assert tokens(parts) == ["You ", "said: ", "hi"]
    assert {part.event for part in parts} == {"metadata", "messages", "values", "updates", "custom"}
    asked, reply = named(parts, "values")[-1]["messages"]
    assert (asked["id"], asked["type"], reply["type"]) == ("mine", "human", "ai")
    assert asked["additional_kwargs"] == asked["response_metadata"] == {}
    chunk, metadata = named(parts, "messages")[0]
    assert (chunk["type"], chunk["id"]) == ("AIMessageChunk", reply["id"])
    assert (metadata["langgraph_node"], metadata["run_id"]) == ("agent", parts[0].data["run_id"])
    assert named(parts, "updates")[0] == {"agent": {"messages": [reply]}}
    assert (await client.threads.get_state(thread))["values"]["messages"] == [asked, reply]


@all_flavours
async def test_every_mode_has_flat_messages(client):
    modes = ["tasks", "checkpoints", "debug"]
    parts = await collect(client.runs.stream(None, "chat", input=say("hi"), stream_mode=modes))
    started, finished = named(parts, "tasks")[:2]
    for state in (
        started["input"],
        finished["result"],
        named(parts, "checkpoints")[-1]["values"],
        named(parts, "debug")[-1]["payload"]["values"],
    ):
        assert {"type", "additional_kwargs"} <= state["messages"][-1].keys()
        assert "role" not in state["messages"][-1]


async def test_data_that_only_resembles_a_message_is_left_alone(client):
    notes = [
        {"role": "user", "content": "no id"},
        {"id": "1", "role": "editor", "content": 2**63 + 1},
        {"id": "2", "role": ["user"], "content": "x"},
        {"deeper": {"id": "3", "role": "user", "content": "x"}},
    ]
    assert (await client.runs.wait(None, "mirror", input={"notes": notes}))["notes"] == notes


async def test_a_message_with_malformed_fields_keeps_them_and_its_thread_readable(client):
    odd = {"id": "1", "role": "assistant", "content": "x", "tool_calls": "none"}
    (message,) = (await client.runs.wait(None, "mirror", input={"notes": [odd]}))["notes"]
    assert (message["tool_calls"], message["additional_kwargs"]) == ([], {"tool_calls": "none"})


@all_flavours
async def test_older_messages_mode_grows_a_message_across_a_reconnect(server, client):
    thread, gate = await new_thread(client), Gate(server)
    run = await client.runs.create(thread, "chat", input=say(gate.text), stream_mode="messages")
    seen = await read_until(
        client.runs.join_stream(thread, run["run_id"]),
        lambda part: part.event == "messages/partial" and part.data[0]["content"] == "You said: ",
    )
    gate.open()
    rest = await collect(client.runs.join_stream(thread, run["run_id"], last_event_id=seen[-1].id))
    (whole,) = named(rest, "messages/partial")[-1]
    assert (whole["type"], whole["content"]) == ("ai", gate.reply)
    assert [list(about) for about in named(seen + rest, "messages/metadata")] == [[whole["id"]]]


@all_flavours
async def test_tool_approval(client):
    thread = await new_thread(client)
    modes = [*MODES, "updates", "tools"]
    parts = await collect(
        client.runs.stream(thread, "chat", input=say("refund"), stream_mode=modes)
    )
    fragments = [
        call for chunk, _ in named(parts, "messages") for call in chunk["tool_call_chunks"]
    ]
    assert "".join(call["args"] for call in fragments) == '{"order":"A1"}'
    assert named(parts, "tools")[0]["input"] == {"order": "A1"}
    (asked,) = named(parts, "updates")[-1]["__interrupt__"]
    assert named(parts, "values")[-1]["__interrupt__"] == [asked]
    run = await client.runs.get(thread, parts[0].data["run_id"])
    assert (run["status"], run["stepwire_status"]) == ("success", "interrupted")
    described = await client.threads.get(thread)
    assert described["status"] == "interrupted"
    assert list(described["interrupts"].values()) == [[asked]]

    with pytest.raises(HTTPStatusError, match="never asked"):
        await client.runs.wait(thread, "chat", command={"resume": {"0" * 32: "yes"}})
    done = await client.runs.wait(thread, "chat", command={"resume": False})
    assert texts(done) == ["refund", "", "False", "Refund: False"]
    assert done["messages"][2]["tool_call_id"] == done["messages"][1]["tool_calls"][0]["id"]
    with pytest.raises(HTTPStatusError, match="no open interrupt"):
        await client.runs.wait(thread, "chat", command={"resume": "yes"})


async def test_an_answer_sent_before_the_run_has_ended_waits_and_is_used_once(server, client):
    thread, gate = await new_thread(client), Gate(server)
    stream = client.runs.stream(thread, "form", input={"gate": gate.name}, stream_mode="updates")
    parts = await read_until(stream, lambda part: "__interrupt__" in part.data)
    (asked,) = parts[-1].data["__interrupt__"]
    command = {"resume": {asked["id"]: "yes"}}
    answers = [
        asyncio.create_task(client.runs.wait(thread, "form", command=command)) for _ in range(2)
    ]
    early, _ = await asyncio.wait(answers, timeout=0.3)
    assert not early
    gate.open()
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    refused, accepted = sorted(outcomes, key=lambda outcome: isinstance(outcome, dict))
    assert refused.response.status_code == 409
    assert accepted["__interrupt__"][0]["value"] == "delete?"


async def test_going_on_from_a_breakpoint_comes_before_queued_runs(server, client):
    thread, gate = await new_thread(client), Gate(server)
    first = await client.runs.create(
        thread, "chat", input=say(gate.text), interrupt_before=["count"]
    )
    second = await client.runs.create(thread, "chat", input=say("two"))
    gate.open()
    assert (await client.runs.join(thread, first["run_id"]))["__interrupt__"] == []
    assert (await client.runs.wait(thread, "chat"))["turns"] == 1
    assert (await client.runs.join(thread, second["run_id"]))["turns"] == 2


async def test_a_command_updates_and_goes_to_a_node(client):
    thread = await new_thread(client)
    await client.runs.wait(thread, "chat", input=say("hi"))
    command = {"update": [["turns", 10]], "goto": {"node": "count", "input": {}}}
    assert (await client.runs.wait(thread, "chat", command=command))["turns"] == 12


@all_flavours
async def test_edit_and_branch(client):
    thread = await new_thread(client)
    await client.runs.wait(thread, "chat", input=say("one"))
    fork = (await client.threads.get_state(thread))["checkpoint"]
    await client.runs.wait(thread, "chat", input=say("two"))
    edited = await client.runs.wait(thread, "chat", input=say("deux"), checkpoint=fork)
    assert texts(edited) == ["one", "You said: one", "deux", "You said: deux"]
    history = await client.threads.get_history(thread, limit=100)
    assert [state["parent_checkpoint"] for state in history].count(fork) == 2


async def test_reload_mid_stream_loses_and_repeats_nothing(server, client):
    gate, created = Gate(server), []
    stream = client.runs.stream(
        None, "chat", input=say(gate.text), stream_mode=MODES, on_run_created=created.append
    )
    seen = await read_until(stream, is_mid_reply)
    gate.open()
    names = created[0]["thread_id"], created[0]["run_id"]
    rest = await collect(client.runs.join_stream(*names, last_event_id=seen[-1].id))
    assert seen + rest == await collect(client.runs.join_stream(*names, last_event_id="-1"))
    assert "".join(tokens(seen + rest)) == gate.reply
    only = await collect(client.runs.join_stream(*names, stream_mode="values"))
    assert {part.event for part in only} == {"metadata", "values"}


async def test_a_cancelled_run_does_not_look_finished(server, client):
    thread, gate = await new_thread(client), Gate(server)
    parts = []
    async for part in client.runs.stream(thread, "chat", input=say(gate.text), stream_mode=MODES):
        parts.append(part)
        if is_mid_reply(part):
            await client.runs.cancel(thread, parts[0].data["run_id"], wait=True)
    run_id = parts[0].data["run_id"]
    assert (parts[-1].event, parts[-1].data["error"]) == ("error", "RunCancelled")
    assert (await client.runs.join(thread, run_id))["__error__"]["error"] == "RunCancelled"
    assert (await client.threads.get(thread))["status"] == "interrupted"
    assert tokens(await collect(client.runs.join_stream(thread, run_id))) == ["You ", "said: "]
    with pytest.raises(NotFoundError, match="has ended"):
        await client.runs.cancel(thread, run_id)


async def test_a_drained_run_does_not_look_finished_and_can_go_on(server, client):
    thread, gate = await new_thread(client), Gate(server)
    parts = []
    async for part in client.runs.stream(thread, "chat", input=say(gate.text), stream_mode=MODES):
        parts.append(part)
        if is_mid_reply(part):
            server.post(f"/runs/{parts[0].data['run_id']}/drain", {"reason": "deploy"})
            gate.open()
    assert [part.event for part in parts[-2:]] == ["drained", "error"]
    failure = (await client.runs.join(thread, parts[0].data["run_id"]))["__error__"]
    assert failure == parts[-1].data
    assert failure["error"] == "GraphDrained"
    assert "deploy" in failure["message"]
    assert (await client.runs.wait(thread, "chat"))["turns"] == 1


@pytest.mark.parametrize("route", ["stream", "wait"])
async def test_leaving_cancels_a_run_that_asked_for_that(server, client, route):
    thread = await new_thread(client)
    body = {"assistant_id": "chat", "input": say(Gate(server).text), "on_disconnect": "cancel"}
    with server.http.stream("POST", f"/langgraph/threads/{thread}/runs/{route}", json=body) as sent:
        run_id = sent.headers["content-location"].rpartition("/")[2]
    assert (await client.runs.join(thread, run_id))["__error__"]["error"] == "RunCancelled"


@pytest.mark.parametrize(
    ("strategy", "kept", "status"),
    [("enqueue", 2, "success"), ("interrupt", 1, "interrupted"), ("rollback", 0, "interrupted")],
)
async def test_double_texting(server, client, strategy, kept, status):
    thread, gate = await new_thread(client), Gate(server)
    stream = client.runs.stream(thread, "chat", input=say(gate.text), stream_mode=MODES)
    first = (await read_until(stream, is_mid_reply))[0].data["run_id"]
    with pytest.raises(ConflictError):
        await client.runs.create(thread, "chat", input=say("no"), multitask_strategy="reject")
    second = await client.runs.create(thread, "chat", input=say("two"), multitask_strategy=strategy)
    if strategy == "enqueue":
        gate.open()
    values = await client.runs.join(thread, second["run_id"])
    assert texts(values) == [*[gate.text, gate.reply][:kept], "two", "You said: two"]
    assert (await client.runs.get(thread, first))["status"] == status


@pytest.mark.parametrize("how", ["shutdown", "crash"])
async def test_a_stream_goes_on_across_a_restart(start_server, new_database, how):
    server = start_server(new_database(), config=CONFIG)
    gate, parts, restarted = Gate(server), [], False
    async with get_client(url=f"{server.url}/langgraph", api_key=None) as client:
        async for part in client.runs.stream(None, "chat", input=say(gate.text), stream_mode=MODES):
            parts.append(part)
            if is_mid_reply(part) and not restarted:
                gate.restart_server(how)
                restarted = True
    attempts = [position for position, part in enumerate(parts) if part.event == "metadata"]
    assert len(attempts) == (2 if how == "crash" else 1)
    assert "".join(tokens(parts[attempts[-1] :])) == gate.reply
    last = named(parts, "values")[-1]
    assert (texts(last), last["turns"]) == ([gate.text, gate.reply], 1)


async def test_a_wait_that_a_shutdown_cuts_short_says_so(server):
    gate = Gate(server)
    body = {"assistant_id": "chat", "input": say(gate.text)}
    with server.http.stream("POST", "/langgraph/runs/wait", json=body) as answer:
        gate.restart_server("shutdown")
        answer.read()
    assert answer.json()["__error__"]["error"] == "ServerStopping"
    assert server.get(f"/langgraph{answer.headers['location']}")["turns"] == 1


async def test_a_failure(client):
    thread = await new_thread(client)
    parts = await collect(client.runs.stream(thread, "chat", input=say("fail")))
    failure = {"error": "ValueError", "message": "model exploded"}
    assert (parts[-1].event, parts[-1].data) == ("error", failure)
    assert (await client.threads.get(thread))["error"] == failure
    (task,) = (await client.threads.get_state(thread))["tasks"]
    assert task["error"] == "ValueError('model exploded')"
    with pytest.raises(Exception, match="model exploded"):
        await client.runs.wait(thread, "chat")


async def test_subgraph_frames_carry_their_path(client):
    stream = client.runs.stream(
        None, "desk", input=say("hi"), stream_mode="messages-tuple", stream_subgraphs=True
    )
    (name,) = {part.event for part in await collect(stream)} - {"metadata"}
    assert name.startswith("messages|inner:")


async def test_settings_reach_the_node_and_secrets_are_not_sent_back(client):
    thread = await new_thread(client)
    run = await client.runs.create(
        thread,
        "mirror",
        input={"notes": []},
        config={"configurable": {"model": "secret", "thread_id": thread}, "tags": ["t"]},
        context={"key": "secret"},
        metadata={"team": "a"},
    )
    seen = (await client.runs.join(thread, run["run_id"]))["seen"]
    assert (seen["model"], seen["context"], seen["tags"]) == ("secret", {"key": "secret"}, ["t"])
    assert (run["metadata"], run["kwargs"]["input"]) == ({"team": "a"}, {"notes": []})
    assert "secret" not in str([run, await client.runs.list(thread)])


@all_flavours
async def test_no_key_of_configurable_reaches_the_metadata_of_tokens_or_tasks(client):
    secrets = dict.fromkeys(["model", "model_provider", "api_key", "user_id"], "hunter2")
    thread, modes = await new_thread(client), ["messages-tuple", "tasks", "checkpoints"]
    options = {"config": {"configurable": secrets}, "stream_mode": modes}
    parts = await collect(client.runs.stream(thread, "chat", input=say("hi"), **options))
    assert "".join(tokens(parts)) == "You said: hi"
    assert "hunter2" not in str([parts, await client.threads.get_history(thread)])


async def test_listing_runs(client):
    thread = await new_thread(client)
    for text in ("one", "fail", "refund"):
        await client.runs.wait(thread, "chat", input=say(text), raise_error=False)

    async def listed(**query):
        runs = await client.runs.list(thread, **query)
        return [texts(run["kwargs"]["input"])[0] for run in runs]

    assert await listed(limit=2, offset=1) == ["fail", "one"]
    assert await listed(status="success") == ["refund", "one"]
    assert await listed(status="timeout") == []
    assert await client.runs.list(thread, limit=1, select=["status"]) == [{"status": "success"}]


async def test_a_repeated_request_with_a_key_starts_one_run(client):
    thread = await new_thread(client)
    request = {"input": say("hi"), "headers": {"idempotency-key": thread}}
    first, second = [await client.runs.wait(thread, "chat", **request) for _ in range(2)]
    assert first == second


async def test_expired_events_are_reported_as_a_gap(start_server):
    server = start_server(config=CONFIG, event_ttl_seconds=0.01)
    run = server.run("chat", say("hi"))
    async with get_client(url=f"{server.url}/langgraph", api_key=None) as client:
        while server.http.get(f"/runs/{run['run_id']}/stream").status_code != 410:
            await asyncio.sleep(0.05)
        parts = await collect(client.runs.join_stream(run["thread_id"], run["run_id"]))
    assert named(parts, "gap") == [{"reason": "expired"}]
