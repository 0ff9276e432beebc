"""What a put's `index` and `ttl` may be, and where their defaults come from."""

import pytest

from stepwire import InMemoryStore


class Recording(InMemoryStore):
    supports_ttl = True

    def batch(self, ops):
        [self.last] = ops
        return [None]


def test_a_call_replaces_the_defaults_of_its_store():
    store = Recording()
    store.ttl_config = {"default_ttl": 5, "refresh_on_read": False}
    for options, ttl in [({}, 5), ({"ttl": 1}, 1), ({"ttl": None}, None)]:
        store.put(("a",), "key", {}, **options)
        assert store.last.ttl == ttl
    for options, refreshes in [({}, False), ({"refresh_ttl": True}, True)]:
        store.get(("a",), "key", **options)
        assert store.last.refresh_ttl is refreshes


@pytest.mark.parametrize(
    "options", [{"ttl": 0}, {"ttl": "5"}, {"ttl": float("nan")}, {"index": "text"}, {"index": [1]}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Recording().put(("a",), "key", {}, **options)


def test_an_empty_list_of_paths_embeds_nothing():
    store = InMemoryStore(index={"embed": lambda texts: [[1.0] for _ in texts]})
    store.put(("a",), "key", {"text": "tea"}, index=[])
    assert [item.score for item in store.search(("a",), query="tea")] == [None]


def test_an_embedder_must_give_a_vector_for_each_text():
    store = InMemoryStore(index={"embed": lambda texts: []})
    with pytest.raises(ValueError, match="0 vectors for 1 texts"):
        store.put(("a",), "key", {"text": "tea"})
    assert store.get(("a",), "key") is None
