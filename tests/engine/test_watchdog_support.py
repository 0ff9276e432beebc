"""What the engine tells a watchdog about its threads, and how idle threads end."""

import asyncio
import sys
import threading
from queue import SimpleQueue

import pytest

from stepwire.scheduling import pool
from stepwire.stacks import longest_abandoned_call, running_node
from tests.engine.chat_models import chain


def test_a_frame_belongs_to_the_innermost_node():
    found = []

    def inner(state):
        found.append(running_node(sys._getframe()))

    def outer(state):
        chain(inner).invoke(state)
        found.append(running_node(sys._getframe()))

    chain(outer).invoke({"messages": []})
    assert found == ["inner", "outer"]
    assert running_node(sys._getframe()) is None


async def test_a_sync_node_that_outlives_its_run_counts_as_abandoned(monkeypatch):
    calls = {}
    monkeypatch.setattr("stepwire.scheduling.schedulers.ABANDONED_CALLS", calls)
    monkeypatch.setattr("stepwire.stacks.ABANDONED_CALLS", calls)
    started, release = threading.Event(), threading.Event()

    def stuck(state):
        started.set()
        release.wait(10)

    run = asyncio.create_task(chain(stuck).ainvoke({"messages": []}))
    await asyncio.to_thread(started.wait, 10)
    assert longest_abandoned_call() == 0
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert longest_abandoned_call() > 0
    release.set()


def test_an_idle_thread_retires_and_the_next_job_gets_a_new_one(monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0)
    threads, workers = pool.ThreadPool(), SimpleQueue()
    for _ in range(2):
        threads.submit(lambda: workers.put(threading.current_thread()))
        worker = workers.get(timeout=10)
        worker.join(10)
        assert not worker.is_alive()


def test_a_thread_that_is_woken_as_it_retires_takes_the_job(monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0)
    workers, late_jobs = SimpleQueue(), [lambda: workers.put(threading.current_thread())]

    class Racing(pool.ThreadPool):
        def _retire(self, bell):
            if late_jobs:
                self.submit(late_jobs.pop())
            return super()._retire(bell)

    Racing().submit(late_jobs[0])
    assert workers.get(timeout=10) is workers.get(timeout=10)
