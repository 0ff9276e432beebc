"""Credentials go nowhere. `configurable` and `context` go to nodes and to the run's own row."""

from typing import get_args

from stepwire import StreamMode
from tests.access.graphs import digest
from tests.access.people import ALICE, CONFIG, CREDENTIALS, SECRET, bearer, token
from tests.access.walk import ROUTES, call
from tests.support.server import PATIENCE

CONFIGURED, IN_CONTEXT = "secret-in-configurable", "secret-in-context"
STRAY_KEY, IN_CLAIM = "key-for-another-service", "token-for-another-service"
MODES = list(get_args(StreamMode))
SECRETS = {"config": {"configurable": {"model": CONFIGURED}}, "context": {"password": IN_CONTEXT}}


def exercise(http, headers):
    """Yields all that is said about runs with secrets, by every route and in every mode."""

    def post(path, body):
        return http.post(path, json=body, params={"wait": PATIENCE}, headers=headers)

    request = {"graph": "secretive", "input": {}, "stream_mode": MODES, "subgraphs": True}
    for route in ROUTES:
        yield (paused := post("/runs", request | SECRETS)).text
        answer = call(http, route, paused.json(), headers)
        yield from (answer.headers, answer.text)
    for reply, outcome in (("yes", digest(CONFIGURED, IN_CONTEXT)), ("fail", "told to fail")):
        thread = f"/threads/{post('/runs', request | SECRETS).json()['thread_id']}"
        ended = post(f"{thread}/resume", {"resume": reply})
        assert outcome in ended.text
        yield ended.text
        for path in (f"/runs/{ended.json()['run_id']}/stream", f"{thread}/history"):
            yield http.get(path, headers=headers).raise_for_status().text
    modes = [mode for mode in MODES if mode != "messages"] + ["messages-tuple"]
    request = {"assistant_id": "secretive", "input": {}, "stream_mode": modes}
    streamed = post("/langgraph/runs/stream", request | SECRETS | {"stream_subgraphs": True})
    yield streamed.raise_for_status().text
    yield http.get(f"/langgraph{streamed.headers['content-location']}", headers=headers).text
    mistaken = {"graph": "secretive", "input": {}, "context": {"password": [IN_CONTEXT]}}
    yield post("/runs", mistaken).text


def test_secrets_stay_where_they_belong(start_server, tmp_path):
    server = start_server(config=CONFIG, log_level="debug", heartbeat_seconds=0.05, **CREDENTIALS)
    signed, expired = token(provider_token=IN_CLAIM), token(exp=1)
    said = [
        *exercise(server.http, bearer(ALICE)),
        *exercise(server.http, bearer(signed) | {"x-api-key": STRAY_KEY}),
        *(server.http.get("/runs", headers=bearer(bad)).text for bad in (expired, STRAY_KEY)),
    ]
    assert server.stop() == 0
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("stepwire.db*"))
    signatures = [own.rpartition(".")[2] for own in (signed, expired)]
    credentials = [ALICE, SECRET, STRAY_KEY, IN_CLAIM, *signatures]

    for secret in (*credentials, CONFIGURED, IN_CONTEXT):
        assert [text for text in (*said, server.log) if secret in text] == []
    assert [secret for secret in credentials if secret.encode() in stored] == []
    assert IN_CONTEXT.encode() in stored, "The search can't see what a run keeps."
