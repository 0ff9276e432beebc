"""The store in SQL answers as the one in memory does."""

import pytest

from stepwire import InMemoryStore
from stepwire.store import InvalidNamespaceError
from stepwire_server.storage.background import BackgroundDatabase
from stepwire_server.storage.migrate import migrate
from stepwire_server.storage.store import SqlStore


@pytest.fixture
def database(new_database):
    opened = BackgroundDatabase(new_database())
    opened.submit(migrate).result()
    yield opened
    opened.close()


def observe(store):
    for namespace in [
        ("users", "a"),
        ("users", "a", "notes"),
        ("users", "ab"),
        ("users%",),
        ("é",),
    ]:
        for number in range(3):
            store.put(namespace, f"key {number}", {"number": number, "odd": (2**70, "\0")})
    store.put(("users", "a"), "key 0", {"number": 7})
    store.delete(("users", "a"), "key 1")
    searches = [
        store.search(("users", "a"), limit=50),
        store.search(("users",), filter={"number": {"$gte": 2}}, limit=50),
        store.search((), filter={"number": 7}),
    ]
    return (
        [sorted((item.namespace, item.key, item.value) for item in found) for found in searches],
        [store.get(("users", "a"), "key 2").value, store.get(("users", "a"), "key 1")],
        store.list_namespaces(),
        store.list_namespaces(prefix=("users", "*"), max_depth=2),
    )


def test_it_matches_the_store_in_memory(database):
    assert observe(SqlStore(database, "")) == observe(InMemoryStore())


async def test_a_search_pages_from_the_latest_update(database):
    store = SqlStore(database, "")
    for key in "abcda":
        await store.aput(("notes",), key, {"kept": True})
    for wanted in (None, {"kept": True}):
        page = await store.asearch(("notes",), filter=wanted, offset=1, limit=2)
        assert [item.key for item in page] == ["d", "c"]
    item = await store.aget(("notes",), "a")
    assert item.created_at < item.updated_at


def test_owners_do_not_see_each_other(database):
    mine, theirs = (SqlStore(database, owner) for owner in "ab")
    mine.put(("notes",), "key", {"secret": True})
    theirs.delete(("notes",), "key")
    assert (theirs.get(("notes",), "key"), theirs.search(()), theirs.list_namespaces()) == (
        None,
        [],
        [],
    )
    assert mine.get(("notes",), "key").value == {"secret": True}


@pytest.mark.parametrize(("label", "key"), [("a\0", "key"), ("a", "\0"), ("a", "k" * 3000)])
def test_a_name_that_cannot_be_indexed_is_refused(database, label, key):
    with pytest.raises(InvalidNamespaceError):
        SqlStore(database, "").put((label,), key, {})
