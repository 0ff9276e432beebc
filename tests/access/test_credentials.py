import base64
from time import time

import pytest

from tests.access.people import ALICE, BARE, BOB, bearer, token, whoami

PAGE = {"origin": "https://app.example.com"}


@pytest.mark.parametrize(
    ("headers", "owner"),
    [
        (bearer(ALICE), "alice"),
        ({"authorization": f"bearer  {BOB}"}, "bob"),
        ({"x-api-key": BOB}, "bob"),
        ({"x-api-key": BARE}, "default"),
        ({"x-api-key": BOB, "authorization": "Basic cHJveHk6cHJveHk="}, "bob"),
        ({"x-api-key": "meant-for-another-service", **bearer(ALICE)}, "alice"),
        ({"x-api-key": BOB, "host": "agents.example.com", "origin": "https://other.test"}, "bob"),
    ],
)
def test_a_key_stands_for_its_owner(guarded, headers, owner):
    assert whoami(guarded.http, headers) == {"identity": owner, "claims": {}}


@pytest.mark.parametrize("key", [ALICE[:-1], ALICE + "x", f"alice:{ALICE}", "alice", b"\xff\xfe"])
def test_a_wrong_key_is_refused(guarded, key):
    assert whoami(guarded.http, {"x-api-key": key}) == (401, "invalid_key")


def test_a_refusal_says_what_to_send(guarded):
    answer = guarded.http.get("/runs")
    assert answer.status_code == 401
    assert answer.headers["www-authenticate"] == "Bearer"
    assert answer.headers["content-type"] == "application/problem+json"
    assert "x-api-key" in answer.json()["detail"]


def test_nodes_see_the_listed_claims_of_a_token(guarded):
    signed = token(roles=["admin"], provider_token="another-service's")
    seen = {"identity": "jwt:carol", "claims": {"sub": "carol", "roles": ["admin"]}}
    assert whoami(guarded.http, bearer(signed)) == seen
    assert whoami(guarded.http, {"x-api-key": signed}) == seen


@pytest.mark.parametrize("name", ["alice", "stepwire:library", "auth0|a/b", "語" * 255])
def test_a_token_can_not_name_another_kind_of_owner(guarded, name):
    assert whoami(guarded.http, bearer(token(sub=name)))["identity"] == f"jwt:{name}"


BAD_TOKENS = {
    "expired": lambda: token(exp=time() - 60),
    "everlasting": lambda: token(exp=None),
    "endless": lambda: token(exp=float("inf")),
    "early": lambda: token(nbf=time() + 600),
    "unsigned": lambda: token(None, "none"),
    "signed by another": lambda: token("x" * 40),
    "for another audience": lambda: token(aud="billing"),
    "no owner": lambda: token(sub=None),
    "empty owner": lambda: token(sub=""),
    "owner with NUL": lambda: token(sub="a\0"),
    "owner with a surrogate": lambda: token(sub="\ud800"),
    "long owner": lambda: token(sub="a" * 256),
    "huge": lambda: token(name="a" * 20_000),
    "junk": lambda: "a.b.c",
    "deep": lambda: base64.urlsafe_b64encode(b"[" * 9000).decode() + ".e30.e30",
}


@pytest.mark.parametrize("kind", BAD_TOKENS)
def test_a_bad_token_is_refused_even_beside_a_good_key(guarded, kind):
    headers = {"x-api-key": ALICE, **bearer(BAD_TOKENS[kind]())}
    assert whoami(guarded.http, headers) == (401, "invalid_token")


@pytest.mark.parametrize(
    "forgery",
    [
        {"claims": {"roles": ["admin"]}},
        {"owner": "alice"},
        {"config": {"configurable": {"langgraph_auth_user": {"identity": "alice"}}}},
        {"config": {"configurable": {"__pregel_runtime": {"server_info": {}}}}},
        {"config": {"configurable": {"thread_id": "another"}}},
    ],
)
def test_a_request_can_not_supply_what_the_server_does(guarded, forgery):
    body = {"graph": "whoami", "input": {}, **forgery}
    assert guarded.http.post("/runs", json=body, headers=bearer(BOB)).status_code == 422


def test_metrics_need_a_key_and_not_a_token(guarded):
    statuses = [
        guarded.http.get("/metrics", headers=headers).status_code
        for headers in ({}, bearer(token()), bearer(BOB))
    ]
    assert statuses == [401, 403, 200]


@pytest.mark.parametrize("path", ["/console/..%2Fruns", "/console/%2e%2e/graphs", "/health/..%2F"])
def test_a_public_path_leads_nowhere_else(guarded, path):
    assert guarded.http.get(path).status_code in (401, 404)


def test_a_listed_origin_can_call_and_read_refusals(guarded):
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "x-api-key"}
    preflight = guarded.http.options("/runs", headers=PAGE | asks)
    assert preflight.status_code == 200
    assert preflight.headers["access-control-allow-headers"] == "x-api-key"
    refusal = guarded.http.get("/runs", headers=PAGE)
    assert refusal.status_code == 401
    assert refusal.headers["access-control-allow-origin"] == PAGE["origin"]
    assert "content-location" in refusal.headers["access-control-expose-headers"]


def test_other_origins_get_no_permission(guarded):
    headers = {"origin": "https://other.test", "access-control-request-method": "POST"}
    for answer in (
        guarded.http.options("/runs", headers=headers),
        guarded.http.get("/runs", headers=headers | bearer(BOB)),
    ):
        assert "access-control-allow-origin" not in answer.headers


def test_the_spec_names_the_schemes(guarded):
    spec = guarded.http.get("/openapi.json", headers=bearer(BOB)).json()
    assert {"bearer": []} in spec["security"]
    assert spec["components"]["securitySchemes"]["apiKey"]["name"] == "x-api-key"
    assert spec["paths"]["/health"]["get"]["security"] == []
