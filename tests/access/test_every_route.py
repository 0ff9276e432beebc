"""The routes come from the application itself, so that a new one can't be forgotten."""

import pytest

from tests.access.people import ALICE, BOB, bearer, token
from tests.access.walk import PRIVATE, ROUTES, call

PUBLIC = {"/", "/console/{path}", "/health", "/ready"}
# Their protocol has no 404: they answer 200, with an error or with nothing.
IN_BAND = {
    "GET /langgraph/runs/{run_id}/stream",
    "GET /langgraph/threads/{thread_id}/runs/{run_id}/stream",
    "POST /langgraph/threads/{thread_id}/commands",
    "POST /langgraph/threads/{thread_id}/stream/events",
}
UNSUPPORTED = 501
UNKNOWN = "00000000-0000-7000-8000-000000000000"


def post(server, owner, graph, text=PRIVATE, headers=None, **fields):
    body = {"graph": graph, "input": {"text": text}, **fields}
    answer = server.http.post("/runs?wait=60", json=body, headers=bearer(owner) | (headers or {}))
    return answer.raise_for_status().json()


def belongings(server, run):
    """All that the first owner can see of a run's thread, and their note."""
    thread = f"/threads/{run['thread_id']}"
    paths = [
        thread,
        f"{thread}/history",
        f"/runs?thread_id={run['thread_id']}",
        "/langgraph/store/items?namespace=notes&key=note",
    ]
    return [server.http.get(path, headers=bearer(ALICE)).raise_for_status().text for path in paths]


def test_both_apis_are_walked():
    assert {"POST /runs", "GET /openapi.json", *IN_BAND} <= set(map(str, ROUTES))


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_only_the_owner_gets_through(guarded, route):
    post(guarded, ALICE, "notes")
    run = post(guarded, ALICE, "question", metadata={"about": PRIVATE})
    before = belongings(guarded, run)

    for nobody in ({}, bearer("not-a-key-of-this-server")):
        status = call(guarded.http, route, run, nobody).status
        assert status == (200 if route.path in PUBLIC else 401)
    # The token's subject is the name of the key's owner.
    others = [call(guarded.http, route, run, bearer(own)) for own in (BOB, token(sub="alice"))]
    assert not any(PRIVATE in answer.text for answer in others)
    assert belongings(guarded, run) == before
    if others[0].status == 404:
        unknown = run | {"run_id": UNKNOWN, "thread_id": UNKNOWN}
        said = others[0].text.replace(run["run_id"], UNKNOWN).replace(run["thread_id"], UNKNOWN)
        assert said == call(guarded.http, route, unknown, bearer(BOB)).text

    # The same request does something for the owner, so it was not refused for being a bad one.
    own = call(guarded.http, route, run, bearer(ALICE))
    assert own.status < 300 or own.status == UNSUPPORTED or "has ended" in own.text, own.text
    if ("{thread" in route.path or "{run" in route.path) and own.status != UNSUPPORTED:
        assert {answer.status for answer in others} == {200 if str(route) in IN_BAND else 404}


def test_owners_can_use_the_same_names(guarded):
    same = {"thread_id": "shared", "headers": {"idempotency-key": "first"}}
    owners = [token(sub="a"), token(sub="a/shared")]
    first = [post(guarded, owner, "notes", owner[-9:], **same) for owner in owners]
    assert first[0]["run_id"] != first[1]["run_id"]
    assert [run["output"]["seen"] for run in first] == [None, None]
    for owner in owners:
        assert post(guarded, owner, "notes", "next")["output"]["seen"] == owner[-9:]
