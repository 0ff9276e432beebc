"""A network and a proxy at their worst, played by a server that follows a script."""

import asyncio
import json
from email.utils import formatdate
from time import monotonic, time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwire_client import Client, ClientError, Event
from stepwire_client.sse import EventParser
from tests.support.ports import free_port

DROP = b""
STALL = None
STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"


def answer(status, body, **headers):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"content-length": len(content), "connection": "close", **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + content


def problem(status, code, **headers):
    return answer(status, {"code": code, "detail": "Why."}, **headers)


def frame(id, payload):
    data = json.dumps({"ns": [], "mode": "custom", "payload": payload}, ensure_ascii=False)
    return f"id: {id}\nevent: custom\ndata: {data}\n\n".encode()


def end(id):
    return b'id: %d\nevent: end\ndata: {"status": "success"}\n\n' % id


class Scripted:
    """Gives each connection the next reply, and closes it. A list of parts may end in a stall."""

    def __init__(self):
        self.replies = []
        self.requests = []

    async def serve(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()
        headers = {name.lower(): value for name, _, value in (h.partition(": ") for h in head[1:])}
        await reader.readexactly(int(headers.get("content-length", 0)))
        self.requests.append(headers | {"line": head[0], "at": monotonic()})
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        for part in reply if isinstance(reply, list) else [reply]:
            await reader.read() if part is STALL else writer.write(part)
        writer.close()

    def sent(self, header):
        return [request[header] for request in self.requests]


@pytest.fixture
async def fake():
    fake = Scripted()
    async with await asyncio.start_server(fake.serve, "127.0.0.1", 0) as listener:
        fake.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield fake


@pytest.fixture(scope="module")
def a_run(server):
    return server.run("echo", {"value": 1}) | {"from_a_newer_server": True}


async def test_a_start_is_repeated_under_one_key(connect, fake, a_run):
    cut_short = answer(201, a_run)[:-10]
    fake.replies = [DROP, cut_short, answer(502, b"<html>"), problem(503, "x"), answer(201, a_run)]
    assert (await connect(fake.url).start("echo", {})).run_id == a_run["run_id"]
    assert (len(fake.requests), len(set(fake.sent("idempotency-key")))) == (5, 1)


@pytest.mark.parametrize("reply", [DROP, problem(503, "unavailable"), answer(504, b"")])
async def test_a_change_that_may_have_been_made_is_not_repeated(connect, fake, reply):
    fake.replies = [problem(429, "queue_full"), reply]
    client = connect(fake.url)
    with pytest.raises(ClientError):
        await client.update_state("t", {"log": [1]})
    with pytest.raises(ClientError):
        await client.delete_thread("t")
    assert len(fake.requests) == 3


@pytest.mark.parametrize("status", [400, 409, 500])
async def test_a_refusal_is_not_repeated(connect, fake, status):
    fake.replies = [problem(status, "no")]
    with pytest.raises(ClientError) as raised:
        await connect(fake.url).start("echo", {})
    assert vars(raised.value) == {"code": "no", "detail": "Why.", "status": status}
    assert len(fake.requests) == 1


async def test_retry_after_is_honoured(connect, fake, a_run):
    fake.replies = [problem(429, "queue_full", retry_after=1), answer(201, a_run)]
    await connect(fake.url).start("echo", {})
    first, second = fake.sent("at")
    assert second - first >= 1


@pytest.mark.parametrize(
    "when", [3600, formatdate(time() + 86_400, usegmt=True)], ids=["s", "date"]
)
async def test_a_retry_after_beyond_all_patience_fails_at_once(connect, fake, when):
    fake.replies = [problem(429, "queue_full", retry_after=when)]
    with pytest.raises(ClientError, match="queue_full"):
        await connect(fake.url).start("echo", {})
    assert len(fake.requests) == 1


async def test_a_stream_goes_on_from_its_last_whole_event(connect, fake):
    fake.replies = [
        STREAM + frame(1, "a") + frame(2, "b")[:-1],
        answer(502, b"<html>"),
        [STREAM + b": heartbeat\n\n" + frame(2, "b"), STALL],
        STREAM + frame(5, "c") + end(6),
    ]
    events = [event async for event in connect(fake.url, timeout=1).stream("r")]
    assert [event.id for event in events] == [1, 2, 5, 6]
    assert fake.sent("last-event-id") == ["0", "1", "1", "2"]


async def test_a_stream_that_never_ends_is_an_error_and_not_an_end(connect, fake):
    fake.replies = [STREAM]
    with pytest.raises(ClientError, match="closed before the run ended"):
        await anext(connect(fake.url, retry_seconds=0.2).stream("r"))


@pytest.mark.parametrize(
    "reply", [answer(200, b"<html>"), answer(200, {}), answer(302, b"", location="/login")]
)
async def test_another_program_at_the_url(connect, fake, reply):
    fake.replies = [reply]
    client = connect(f"{fake.url}/prefix/")
    for call in (lambda: client.get_run("r"), lambda: anext(client.stream("r"))):
        with pytest.raises(ClientError, match="unexpected_answer"):
            await call()
    assert fake.sent("line")[0] == "GET /prefix/runs/r HTTP/1.1"


async def test_a_wrong_url_fails_without_its_password(connect):
    with pytest.raises(ClientError, match="unreachable") as raised:
        await connect(f"http://ada:secret@127.0.0.1:{free_port()}", retry_seconds=3600).graphs()
    assert "secret" not in str(raised.value)


async def test_a_proxy_is_not_used_for_this_machine(connect, server, fake, monkeypatch):
    fake.replies = [problem(403, "proxied")]
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", fake.url)
    assert await connect(server.url).graphs()


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "localhost:1"},
        {"url": "http://127.0.0.1:99999"},
        {"url": "http://127.0.0.1:1", "api_key": "secret\nkey"},
        {"url": "http://127.0.0.1:1", "api_key": "“secret”"},
    ],
)
def test_what_could_never_be_sent_is_refused_at_once(arguments):
    with pytest.raises(ClientError) as raised:
        Client(**arguments)
    assert "secret" not in str(raised.value)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(), max_size=5), st.integers(1, 80))
def test_chunks_may_break_anywhere(payloads, size):
    stream = b": heartbeat\n\n".join(frame(*item) for item in enumerate(payloads))
    parser = EventParser()
    chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
    assert [event for chunk in chunks for event in parser.feed(chunk)] == [
        Event(id, "custom", [], payload) for id, payload in enumerate(payloads)
    ]
