"""What is refused, and how: missing features, bad requests, and what is another caller's."""

import pytest

from tests.langgraph_api.chatting import CONFIG, say

RUN = {"assistant_id": "chat", "input": say("hi")}
ITEM = {"namespace": ["a"], "key": "k", "value": {}}


def send(server, route, body=None, **options):
    method, path = route.split()
    return server.http.request(method, f"/langgraph{path}", json=body, **options)


@pytest.mark.parametrize(
    ("route", "body", "feature"),
    [
        ("POST /assistants", {}, "assistants"),
        ("PATCH /assistants/chat", {}, "assistants"),
        ("POST /assistants/count", {}, "counting"),
        ("POST /assistants/chat/versions", {}, "versions"),
        ("GET /assistants/chat/subgraphs/inner", None, "subgraphs"),
        ("POST /threads/count", {}, "counting"),
        ("POST /threads/t/copy", None, "copying"),
        ("GET /threads/t/state/c", None, "checkpoint object"),
        ("PATCH /threads/t/state", {}, "metadata"),
        ("POST /runs/batch", [], "batches"),
        ("DELETE /threads/t/runs/r", None, "deleting a run"),
        ("POST /runs/crons", {}, "crons"),
        ("POST /threads/t/runs/crons", {}, "crons"),
        ("POST /ui/chat", {}, "generative UI"),
        ("POST /runs", RUN | {"webhook": "/hook"}, "webhooks"),
        ("POST /runs", RUN | {"after_seconds": 5}, "scheduled runs"),
        ("POST /runs", RUN | {"feedback_keys": ["a"]}, "feedback"),
        ("POST /runs", RUN | {"langsmith_tracer": {"project_name": "a"}}, "LangSmith"),
        ("POST /runs", RUN | {"on_completion": "delete"}, "on_completion"),
        ("POST /threads/search", {"values": {"a": 1}}, "by their values"),
        ("POST /threads/search", {"extract": {"a": "values.a"}}, "extracting"),
        ("GET /threads/t/stream?stream_mode=state_update", None, "state_update"),
    ],
)
def test_a_missing_feature_is_named(server, route, body, feature):
    answer = send(server, route, body)
    assert answer.status_code == 501
    assert feature in answer.json()["detail"]


def test_the_websocket_is_named(server):
    upgrade = {"connection": "upgrade", "upgrade": "websocket"}
    answer = send(server, "GET /threads/t/stream/events", headers=upgrade)
    assert answer.status_code == 501
    assert "WebSocket" in answer.json()["detail"]


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("POST /runs", {}, "assistant_id"),
        ("POST /runs", [], "body"),
        ("POST /runs", RUN | {"assistant_id": "nope"}, "The graphs are"),
        ("POST /runs", RUN | {"stream_mode": "events"}, "stream_mode"),
        ("POST /runs", RUN | {"input": {"mesages": []}}, "no key 'mesages'"),
        ("POST /runs", RUN | {"input": None}, "first run"),
        ("POST /runs", RUN | {"interrupt_before": ["nope"]}, "no node 'nope'"),
        ("POST /runs", RUN | {"command": {"goto": "count"}}, "not both"),
        ("POST /runs", {"assistant_id": "chat", "command": {"resume": 1}}, "thread that asked"),
        ("POST /runs", RUN | {"config": {"configurable": {"langgraph_auth_user": 1}}}, "supplies"),
        ("POST /threads", {"thread_id": "a/b"}, "thread_id"),
        ("POST /threads/search", {"limit": 10**6}, "limit"),
        ("POST /assistants/search", {"select": ["nope"]}, "select"),
        ("POST /threads/t/stream/events", {"channels": ["nope"]}, "channels"),
        ("GET /runs/r/stream?stream_mode=nope", None, "stream_mode"),
        ("PUT /store/items", ITEM | {"namespace": ["a.b"]}, "periods"),
        ("PUT /store/items", ITEM | {"key": "\0"}, "NUL"),
    ],
)
def test_a_bad_request_is_told_its_cause(server, route, body, cause):
    answer = send(server, route, body)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]


def test_null_is_absent_and_unknown_fields_are_ignored(server):
    extras = dict.fromkeys(["command", "config", "webhook", "stream_mode", "multitask_strategy"])
    answer = send(
        server, "POST /runs/wait", RUN | extras | {"assistantId": "x", "after_seconds": 0}
    )
    assert answer.json()["turns"] == 1


def test_any_thread_id_fits_in_the_location(server):
    body = RUN | {"if_not_exists": "create"}
    answer = send(server, "POST /threads/%E6%97%A5%20%3F/runs/wait", body)
    assert server.get(f"/langgraph{answer.headers['content-location']}")["thread_id"] == "日 ?"


def test_callers_see_only_their_own(start_server):
    server = start_server(config=CONFIG, api_keys=f"ann:{'a' * 20},bob:{'b' * 20}")
    ann, bob = ({"headers": {"x-api-key": letter * 20}} for letter in "ab")
    started = send(server, "POST /threads/t/runs/wait", RUN | {"if_not_exists": "create"}, **ann)
    run = started.headers["content-location"]
    assert send(server, "PUT /store/items", ITEM, **ann).status_code == 204

    assert send(server, f"GET {run}").status_code == 401
    for route in (
        f"GET {run}",
        f"GET {run}/join",
        f"POST {run}/cancel",
        "GET /threads/t",
        "GET /threads/t/runs",
        "GET /threads/t/state",
        "GET /threads/t/stream",
        "DELETE /threads/t",
    ):
        assert send(server, route, **bob).status_code == 404, route
    assert send(server, f"GET {run}/stream", **bob).text.startswith("event: error")
    assert send(server, "POST /threads/search", {"ids": ["t"]}, **bob).json() == []
    assert send(server, "POST /store/items/search", {}, **bob).json() == {"items": []}
    path, body = "/langgraph/threads/t/stream/events", {"channels": ["values"]}
    with server.http.stream("POST", path, json=body, **bob) as events:
        own = {"assistant_id": "chat", "input": say("bob's"), "if_not_exists": "create"}
        send(server, "POST /threads/t/runs", own, **bob)
        assert "bob's" in next(line for line in events.iter_lines() if line.startswith("data"))
