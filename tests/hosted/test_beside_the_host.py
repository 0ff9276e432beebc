"""What a hosted graph must not do to the process that runs it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

import pytest

from stepwire import InMemorySaver, Listener
from stepwire_server.graphs.loading import serve_graph

pytest.importorskip("langgraph")

from tests.hosted import hosted_graphs
from tests.hosted.driving import run


async def test_the_default_executor_is_left_alone():
    with ThreadPoolExecutor(1, "application") as executor:
        asyncio.get_running_loop().set_default_executor(executor)
        await serve_graph("graph", hosted_graphs.steps)
        assert (await asyncio.to_thread(current_thread)).name.startswith("application")


async def test_no_events_pile_up_unseen_while_the_run_is_held_back():
    graph, heard = await serve_graph("graph", hosted_graphs.talkative), asyncio.Queue()
    listener = Listener(frozenset({"custom"}), put=lambda *event: heard.put_nowait(event[2]))
    running = run(graph, InMemorySaver(), {"count": 100}, listeners=[listener])
    awaited = running.send(None)  # It is never resumed, as if storage never caught up.
    async with asyncio.timeout(30):
        assert [await heard.get() for _ in range(100)] == list(range(100))
        await asyncio.wait([awaited])
    running.close()
