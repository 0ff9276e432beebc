"""A run's store, while others change its thread unknown to it."""

import asyncio

import pytest

from stepwire_server.storage.bundle import Storage
from stepwire_server.storage.fence import Fence, Superseded
from stepwire_server.storage.rows import Thread

NOTES = ("notes",)


@pytest.fixture
async def storage(new_database):
    opened = Storage(new_database())
    await opened.open(shared=False)
    yield opened
    await opened.close()


@pytest.fixture
async def fence(storage):
    thread = Thread(owner="", address="/chat", holder="run", epoch=1)
    await storage.committer.change(lambda tx: tx.add_thread(thread), None)
    return Fence(thread)


async def change_thread(storage, **fields):
    def change(tx):
        vars(tx.thread("/chat")).update(fields)
        tx.touch(tx.thread("/chat"))

    await storage.committer.change(change, "/chat")


@pytest.mark.parametrize("loss", [{"epoch": 2}, {"holder": None}])
async def test_only_the_attempt_that_holds_the_thread_may_write(storage, fence, loss):
    store = storage.store("", fence)
    await change_thread(storage, queued=1)
    await store.aput(NOTES, "key", {"by": "holder"})
    await change_thread(storage, **loss)
    writes = store.aput(NOTES, "key", {"by": "sleeper"}), store.adelete(NOTES, "key")
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert list(map(type, outcomes)) == [Superseded, Superseded]
    assert (await store.aget(NOTES, "key")).value == {"by": "holder"}


async def test_work_that_outlives_a_finished_graph_may_write(storage, fence):
    store = storage.store("", fence)
    fence.lift()
    await change_thread(storage, holder=None)
    await store.aput(NOTES, "key", {"by": "background"})
    assert (await store.aget(NOTES, "key")).value == {"by": "background"}
