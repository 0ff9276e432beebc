"""Changing keys, and rewriting what is stored."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from functools import partial

import pytest

from stepwire import Record, Span
from stepwire_server import SqlSaver
from stepwire_server.errors import DatabaseInUse, StartupError, Unavailable
from stepwire_server.model import ItemChange, ItemScan, Thread
from stepwire_server.storage import reencryption, vacuum
from stepwire_server.storage import storage as storage_module
from stepwire_server.storage.items import list_items
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.thread_queries import get_thread
from tests.cluster.support import Cluster
from tests.encryption.support import NEW, OLD, Inspector, prefix_of

RECORD = Record("", "1", "", b"planted")
LARGE = b"1" * 5000


@asynccontextmanager
async def opened(url, *keys, shared=False):
    storage = Storage(url, keys=keys)
    await storage.open(shared=shared)
    try:
        yield storage
    finally:
        await storage.close()


async def put(storage, *names):
    changes = [ItemChange("notes.", name, name.encode() * 50) for name in names]
    await storage.committer.change(lambda tx: tx.change_items("", changes, storage.vectors), None)


async def rewrite(storage):
    steps = reencryption.reencrypt(storage.database, storage.cipher.prefix)
    return sum([rows async for _, rows in steps])


@pytest.mark.parametrize("limit", [("_BATCH_ROWS", 2), ("_BATCH_BYTES", 60)], ids=str)
async def test_an_old_key_is_needed_until_all_is_rewritten(
    request, new_database, monkeypatch, limit
):
    monkeypatch.setattr(reencryption, *limit)
    url = new_database()
    for keys, names in (((), "aZé"), ((OLD,), "bY"), ((NEW, OLD), "c")):
        async with opened(url, *keys) as storage:
            await put(storage, *names)
    async with opened(url, NEW, OLD) as storage:
        steps = reencryption.reencrypt(storage.database, storage.cipher.prefix)
        async with aclosing(steps):
            await anext(steps)
    with pytest.raises(StartupError, match="key that was not given"):
        await Storage(url, keys=[NEW]).open(shared=False)

    async with opened(url, NEW, OLD) as storage:
        assert [await rewrite(storage), await rewrite(storage)] == [5, 0]
    assert Inspector(request, url).prefixes() == {prefix_of(NEW)}
    async with opened(url, NEW) as storage:
        query = partial(list_items, scan=ItemScan("", "", 10))
        found = {item.key: item.value for item in await storage.database.read(query)}
    assert found == {name: name.encode() * 50 for name in "aZébYc"}


async def test_vacuuming_removes_the_samples_of_an_emptied_table(request, postgres):
    url = postgres.create_database()
    stored = Inspector(request, url)
    async with opened(url) as storage:
        rows = "SELECT '', '', n, 0, 0, 'planted' FROM generate_series(1, 2) AS n"
        stored.sql(f"INSERT INTO stepwire_items {rows}")
        stored.sql("ANALYZE stepwire_items; TRUNCATE stepwire_items")
        assert stored.files_with("planted")
        assert await vacuum.vacuum(storage.database, reencryption.PRIVATE_TABLES) == []
    assert stored.files_with("planted") == []


async def test_vacuuming_fails_while_a_reader_could_see_old_rows(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(vacuum, "_READERS_SECONDS", 0)
    cluster = Cluster(tmp_path, postgres)
    async with opened(cluster.url, NEW) as storage:
        with (
            cluster.holding("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"),
            pytest.raises(Unavailable, match="long transaction"),
        ):
            await vacuum.vacuum(storage.database, reencryption.PRIVATE_TABLES)


@pytest.mark.parametrize("running", [(), (OLD,), (OLD, NEW)], ids=["none", "old", "both"])
async def test_the_key_does_not_change_under_a_running_member(postgres, monkeypatch, running):
    monkeypatch.setattr(storage_module, "_NEW_KEY_SECONDS", 0)
    url = postgres.create_database()
    async with opened(url, *running, shared=True) as member:
        with pytest.raises(DatabaseInUse, match="Stop every server and worker"):
            await Storage(url, keys=[NEW, OLD]).open(shared=True)
        assert await member.keep_lock(shared=True)


async def test_members_start_together_with_a_new_key(postgres):
    url = postgres.create_database()
    members = [Storage(url, keys=[NEW]) for _ in range(3)]
    await asyncio.gather(*(member.open(shared=True) for member in members))
    for member in members:
        await member.close()


async def test_large_metadata_is_encrypted_again_only_if_it_changes(request, new_database):
    def edit(tx, **fields):
        vars(tx.thread("/chat")).update(fields)
        tx.touch(tx.thread("/chat"))

    url = new_database()
    stored = Inspector(request, url)
    async with opened(url, NEW) as storage:
        change = partial(storage.committer.change, thread="/chat")
        read = partial(storage.database.read, partial(get_thread, owner="", thread_id="chat"))
        await change(lambda tx: tx.add_thread(Thread(owner="", address="/chat", metadata=LARGE)))
        before = stored.values()
        await change(partial(edit, epoch=7))
        assert (stored.values(), (await read()).epoch) == (before, 7)
        await change(partial(edit, error=b"1"))
        assert ((await read()).metadata, (await read()).error) == (LARGE, b"1")


def test_savers_with_different_keys_share_a_process(request, new_database):
    keys = {new_database(): key for key in (OLD, NEW, None)}
    savers = [SqlSaver(url, encryption_key=key) for url, key in keys.items()]
    for saver, (url, key) in zip(savers, keys.items(), strict=True):
        with saver:
            saver.save("chat", [RECORD]).result()
            assert saver.load("chat", Span("")).result() == [RECORD]
        stored = Inspector(request, url)
        assert stored.prefixes() == {prefix_of(key)} if key else "7b7d" in stored.values()


def test_a_saver_needs_its_key_and_notices_a_new_one(new_database):
    url = new_database()
    with SqlSaver(url, encryption_key=OLD) as stale:
        stale.save("chat", [RECORD]).result()
        for wrong in (None, NEW, ""):
            with pytest.raises(StartupError, match="key"):
                SqlSaver(url, encryption_key=wrong)
        with SqlSaver(url, encryption_key=f"{NEW}, {OLD}") as saver:
            assert saver.load("chat", Span("")).result() == [RECORD]
        with pytest.raises(StartupError, match="new encryption key"):
            stale.load("chat", Span("")).result()
