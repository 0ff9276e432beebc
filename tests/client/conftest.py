import asyncio
import json
from functools import partial
from inspect import isgenerator

import pytest

from stepwire import StateGraph
from stepwire_client import AsyncClient, Client
from tests.client import graphs
from tests.support.server import Server


class Awaitable:
    """A blocking client behind the async one's face, so that each test serves for both."""

    def __init__(self, *arguments, **options):
        self._client = Client(*arguments, **options)

    def __getattr__(self, name):
        method = getattr(self._client, name)
        if name in ("stream", "runs", "threads", "history"):
            return lambda *arguments, **options: _items(method(*arguments, **options))
        return partial(asyncio.to_thread, method)


async def _items(iterator):
    assert isgenerator(iterator)
    try:
        while (item := await asyncio.to_thread(next, iterator, None)) is not None:
            yield item
    finally:
        iterator.close()


@pytest.fixture(params=[AsyncClient, Awaitable], ids=["async", "blocking"])
async def connect(request, monkeypatch):
    monkeypatch.delenv("STEPWIRE_API_KEY", raising=False)
    clients = []

    def connect(url, **options):
        clients.append(request.param(url, **options))
        return clients[-1]

    yield connect
    for client in clients:
        await client.close()


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    names = [name for name, value in vars(graphs).items() if isinstance(value, StateGraph)]
    path = tmp_path_factory.mktemp("client") / "stepwire.json"
    path.write_text(json.dumps({"graphs": {name: f"{graphs.__file__}:{name}" for name in names}}))
    return path


@pytest.fixture(scope="session")
def server(config):
    with Server(config.parent, f"sqlite:///{config.parent}/stepwire.db") as server:
        yield server


@pytest.fixture
def client(connect, server):
    return connect(server.url)


@pytest.fixture
def gate(tmp_path):
    """The graph `held` waits until this file exists."""
    path = tmp_path / "gate"
    yield path
    path.touch()
