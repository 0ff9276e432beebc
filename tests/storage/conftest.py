import asyncio
import socket
from functools import partial

import pytest

from stepwire_server.dispatch.backend import StorageBackend
from stepwire_server.executor.channel import BlockingChannel, Channel
from stepwire_server.executor.link import Link
from stepwire_server.executor.store import ServerStore
from stepwire_server.storage.storage import Storage


@pytest.fixture
async def storage(new_database):
    opened = Storage(new_database())
    await opened.open(shared=False)
    yield opened
    await opened.close()


@pytest.fixture
async def store_of(storage):
    """Makes an owner's store as an executor has it: at the far end of a socket."""
    ours, theirs = socket.socketpair()
    server, link = Channel(None, StorageBackend(storage).answer), Link(BlockingChannel(None, None))
    await server.open(ours)
    await asyncio.wrap_future(link.submit(link.channel.open(theirs)))
    yield partial(ServerStore, link)
    server.close()
    await asyncio.wrap_future(link.submit(link.channel.closed.wait()))
    await link.close()
