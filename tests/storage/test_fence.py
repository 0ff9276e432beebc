"""A run's store, while others change its thread unknown to it."""

import asyncio

import pytest

from stepwire_server.errors import Superseded
from stepwire_server.model import Fence, Run, Thread

NOTES = ("notes",)


@pytest.fixture
async def store(storage, store_of):
    thread = Thread(owner="", address="/chat", holder="run", epoch=1)
    shared = {"owner": "", "thread_key": thread.key, "thread_id": "chat", "number": 1, "attempt": 1}
    run = Run(id="run", graph="graph", status="running", options=b"", input=b"", **shared)
    await storage.committer.change(lambda tx: (tx.add_thread(thread), tx.add_run(run)), None)
    return store_of("", Fence(thread.key, thread.epoch, run.id, run.attempt))


async def change(storage, of_thread, of_run=()):
    def apply(tx):
        vars(tx.thread("/chat")).update(of_thread)
        vars(tx.run("run")).update(of_run)
        tx.touch(tx.thread("/chat"), tx.run("run"))

    await storage.committer.change(apply, "/chat", "run")


LOSSES = {
    "taken over": ({"epoch": 2}, {"attempt": 2}),
    "finished by another attempt": ({"holder": None}, {"attempt": 2, "status": "success"}),
    "cancelled": ({"holder": None}, {"status": "cancelled"}),
}


@pytest.mark.parametrize("loss", LOSSES)
async def test_only_the_attempt_that_holds_the_thread_may_write(storage, store, loss):
    await change(storage, {"queued": 1})
    await store.aput(NOTES, "key", {"by": "holder"})
    await change(storage, *LOSSES[loss])
    writes = store.aput(NOTES, "key", {"by": "sleeper"}), store.adelete(NOTES, "key")
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert list(map(type, outcomes)) == [Superseded, Superseded]
    assert (await store.aget(NOTES, "key")).value == {"by": "holder"}


async def test_work_that_outlives_a_finished_graph_may_write(storage, store):
    await change(storage, {"holder": None}, {"status": "success"})
    await store.aput(NOTES, "key", {"by": "background"})
    assert (await store.aget(NOTES, "key")).value == {"by": "background"}


async def test_puts_and_deletes_of_one_item_do_not_deadlock(store):
    async def often(write, *arguments):
        for _ in range(100):
            await write(NOTES, "key", *arguments)

    await asyncio.gather(often(store.aput, {}), often(store.adelete))
    await store.aput(NOTES, "key", {"last": True})
    assert (await store.aget(NOTES, "key")).value == {"last": True}
