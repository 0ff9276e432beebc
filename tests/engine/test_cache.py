import dataclasses

from stepwire.cache import InMemoryCache, default_cache_key


@dataclasses.dataclass
class Query:
    options: dict


def test_entries_expire_and_do_not_pile_up():
    now = 0
    cache = InMemoryCache(clock=lambda: now)
    cache.set("node", b"kept", b"1", None)
    for now in range(1000):
        cache.set("node", b"%d" % now, b"2", 2)
    assert [cache.get("node", key) for key in (b"kept", b"997", b"998")] == [b"1", None, b"2"]
    assert len(cache._entries) < 100


def test_clearing_by_node():
    cache = InMemoryCache()
    for node in "ab":
        cache.set(node, b"key", b"1", None)
    cache.clear(["a"])
    assert [cache.get(node, b"key") for node in "ab"] == [None, b"1"]
    cache.clear()
    assert cache.get("b", b"key") is None


def test_a_key_ignores_the_order_of_dicts():
    assert default_cache_key([Query({"a": 1, 2: 3})], x=1, y=2) == default_cache_key(
        [Query({2: 3, "a": 1})], y=2, x=1
    )


def test_a_key_tells_types_apart():
    values = [
        1,
        1.0,
        True,
        "1",
        b"1",
        [1],
        (1,),
        {1},
        {1: 1},
        {True: 1},
        Query({}),
        {"options": {}},
    ]
    assert len(set(map(default_cache_key, values))) == len(values)
