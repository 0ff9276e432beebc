"""Two processes' committers on one database, each with its own idea of the threads."""

import asyncio

import pytest

from stepwire_server.errors import Conflict
from stepwire_server.model import Run, Thread
from stepwire_server.storage.committer import Committer
from stepwire_server.storage.database import Database
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.thread_queries import get_thread

ADDRESS = "owner/chat"


@pytest.fixture
async def databases(new_database):
    url = new_database()
    opened = [Database.open(url), Database.open(url)]
    await migrate(opened[0])
    yield opened
    for database in opened:
        await database.close()


@pytest.fixture
async def committers(databases):
    """The first knows the thread, which its run holds."""
    both = [Committer(database) for database in databases]
    await both[0].change(add_thread, ADDRESS)
    yield both
    for committer in both:
        await committer.close()


def add_thread(tx):
    thread = Thread(owner="owner", address=ADDRESS, holder="run")
    tx.add_thread(thread)
    place = {"owner": "owner", "thread_key": thread.key, "thread_id": "chat", "number": 1}
    tx.add_run(Run(id="run", graph="graph", options=b"", input=b"", **place))
    return thread.key


def count(tx):
    thread = tx.thread(ADDRESS)
    thread.posted += 1
    tx.touch(thread)
    return thread.posted


async def test_no_change_is_lost_or_made_twice(committers, databases):
    async def count_often(committer):
        return [await committer.change(count, ADDRESS, retry=True) for _ in range(30)]

    counted = await asyncio.gather(*map(count_often, committers * 2))
    assert sorted(number for numbers in counted for number in numbers) == list(range(1, 121))
    stored = await databases[0].read(lambda connection: get_thread(connection, "owner", "chat"))
    assert stored.posted == 120


async def test_nothing_is_refused_for_what_is_no_longer_so(committers):
    def refuse_the_first(tx):
        if tx.thread(ADDRESS).posted == 0:
            raise Conflict("too_early", "")
        return count(tx)

    await committers[1].change(count, ADDRESS)
    assert await committers[0].change(refuse_the_first, ADDRESS) == 2


async def test_a_change_to_a_run_alone_is_noticed(committers):
    def cancel(tx):
        tx.run("run").cancel = "keep"
        tx.touch(tx.thread(ADDRESS), tx.run("run"))

    await committers[1].change(cancel, ADDRESS, "run")
    assert await committers[0].change(lambda tx: tx.run("run").cancel, ADDRESS, "run") == "keep"


async def test_a_thread_that_was_deleted_and_made_again_is_another(committers):
    await committers[1].change(lambda tx: tx.delete_thread(tx.thread(ADDRESS)), ADDRESS)
    key = await committers[1].change(add_thread, ADDRESS)
    assert await committers[0].change(lambda tx: tx.thread(ADDRESS).key, ADDRESS) == key


async def test_a_change_that_fails_leaves_no_trace_in_the_next(committers):
    def count_and_fail(tx):
        count(tx)
        tx.connection().exec_driver_sql("SELECT no_such_column")

    changes = (committers[0].change(own, ADDRESS) for own in (count, count_and_fail, count))
    first, failure, last = await asyncio.gather(*changes, return_exceptions=True)
    assert (first, last) == (1, 2)
    assert "no_such_column" in str(failure)


async def test_a_rule_that_trips_over_outdated_knowledge_is_tried_on_the_truth(committers):
    await committers[1].change(count, ADDRESS)
    assert await committers[0].change(lambda tx: 1 / tx.thread(ADDRESS).posted, ADDRESS) == 1
