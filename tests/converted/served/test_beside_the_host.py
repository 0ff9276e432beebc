"""What a hosted graph must not do to the process that runs it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

import pytest

from stepwire_server.graphs.loading import serve_graph

pytest.importorskip("langgraph")

from tests.converted.served import hosted_graphs


async def test_the_default_executor_is_left_alone():
    with ThreadPoolExecutor(1, "application") as executor:
        asyncio.get_running_loop().set_default_executor(executor)
        await serve_graph("graph", hosted_graphs.steps)
        assert (await asyncio.to_thread(current_thread)).name.startswith("application")
