"""Stored size follows content, and old things can be made to expire."""

import random
from time import monotonic, sleep

import pytest

from tests.service.helpers import refusal
from tests.support.server import PATIENCE
from tests.support.stored_size import growth_of


def chat(server, graph, turns):
    """Each turn is 400 random characters each way."""
    choose = random.Random(turns)
    for _ in range(turns):
        message = {"role": "user", "content": choose.randbytes(200).hex()}
        body = {"graph": graph, "input": {"messages": [message]}, "thread_id": "chat"}
        response = server.http.post("/runs?wait=60", json=body)
    return response.json()


def test_a_chat_stores_in_line_with_its_content(own_server):
    server = own_server()
    growth = growth_of(server.settings["database_url"])
    assert len(chat(server, "chat", 200)["output"]["messages"]) == 400
    short = growth()
    assert short < 1.4 * 10**6
    last = chat(server, "chat", 400)
    assert growth() < 3.6 * short

    server.restart()
    assert server.wait(last) == last
    assert server.get("/threads/chat/state")["values"] == last["output"]
    assert len(chat(server, "chat", 1)["output"]["messages"]) == 1202


def test_so_does_a_chat_through_a_subgraph(start_server, config):
    server = start_server(config=config)
    growth = growth_of(server.settings["database_url"])
    chat(server, "nested_chat", 100)
    short = growth()
    chat(server, "nested_chat", 200)
    assert growth() < 3.6 * short


def once_it_is(status, server, path):
    """Expiry has no event to wait for, so this polls."""
    deadline = monotonic() + PATIENCE
    while (response := server.http.get(path)).status_code != status:
        if monotonic() > deadline:
            pytest.fail(f"{path} is still a {response.status_code}")
        sleep(0.05)
    return response


def test_expired_events_say_so_and_the_outcome_stays(own_server):
    server = own_server(event_ttl_seconds=0.1)
    run = chat(server, "chat", 2)
    assert refusal(once_it_is(410, server, f"/runs/{run['run_id']}/stream")) == (
        410,
        "events_expired",
    )
    assert server.wait(run) == run


def test_idle_threads_expire_and_busy_ones_do_not(own_server, gates):
    server = own_server(thread_ttl_seconds=0.1)
    gates.shut("add")
    busy = server.submit("counter", {"port": gates.port})
    idle = server.submit("counter", {})
    once_it_is(404, server, f"/threads/{idle['thread_id']}")
    assert server.get(f"/threads/{busy['thread_id']}")["status"] == "busy"
