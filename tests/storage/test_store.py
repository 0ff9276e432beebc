"""The store in SQL answers as the one in memory does."""

import asyncio
import random

import pytest

from stepwire import InMemoryStore
from stepwire.store import InvalidNamespaceError, PutOp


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
    store.batch([PutOp(("users", "ab"), key, {"number": 2}) for key in "xyzx"])
    searches = [
        store.search(("users", "a"), limit=50),
        store.search(("users",), filter={"number": {"$gte": 2}}, limit=50),
        store.search((), filter={"number": 7}),
    ]
    return (
        [[(item.namespace, item.key, item.value) for item in found] for found in searches],
        [store.get(("users", "a"), "key 2").value, store.get(("users", "a"), "key 1")],
        store.list_namespaces(),
        store.list_namespaces(prefix=("users", "*"), max_depth=2),
    )


async def test_it_matches_the_store_in_memory(store_of):
    assert await asyncio.to_thread(observe, store_of("")) == observe(InMemoryStore())


async def test_a_search_pages_from_the_latest_update(store_of):
    store = store_of("")
    for key in "abcda":
        await store.aput(("notes",), key, {"kept": True})
    for wanted in (None, {"kept": True}):
        page = await store.asearch(("notes",), filter=wanted, offset=1, limit=2)
        assert [item.key for item in page] == ["d", "c"]
    item = await store.aget(("notes",), "a")
    assert item.created_at < item.updated_at


async def test_owners_do_not_see_each_other(store_of):
    mine, theirs = map(store_of, "ab")
    await mine.aput(("notes",), "key", {"secret": True})
    await theirs.adelete(("notes",), "key")
    assert await theirs.aget(("notes",), "key") is None
    assert await theirs.asearch(()) == await theirs.alist_namespaces() == []
    assert (await mine.aget(("notes",), "key")).value == {"secret": True}


@pytest.mark.parametrize(("label", "key"), [("a\0", "key"), ("a", "\0"), ("a", "k" * 3000)])
async def test_a_name_that_cannot_be_indexed_is_refused(store_of, label, key):
    with pytest.raises(InvalidNamespaceError):
        await store_of("").aput((label,), key, {})


async def test_a_name_leaves_room_for_its_owner(store_of):
    def incompressible(length):
        return "".join(map(chr, random.Random(length).choices(range(0x10000, 0x10FFFF), k=length)))

    longest = store_of("jwt:" + incompressible(255))
    await longest.aput(("a",), incompressible(411), {})
    with pytest.raises(InvalidNamespaceError, match="1646 bytes"):
        await longest.aput(("a",), incompressible(412), {})
    assert await longest.aget(("a",), incompressible(499)) is None
    await longest.adelete(("a",), incompressible(499))
    await store_of("short").aput(("a",), incompressible(499), {})
