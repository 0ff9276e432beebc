import pytest

from stepwire import CodecError
from stepwire.store import InMemoryStore, InvalidNamespaceError, PutOp
from tests.engine.engines import langgraph


def filled(store):
    store.put(("a", "b"), "1", {"n": 1, "tags": ["x", "y"], "deep": {"e": 1, "f": 2}})
    store.put(("c",), "2", {"n": "5"})
    store.put(("a", "b"), 3, {"n": 3})
    store.put(("a", "c", "d"), "4", {"n": 4.5})
    return store


@pytest.mark.parametrize("prefix", [(), ("a",), ("a", "b"), ("z",)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"query": "no index"},
        {"filter": {"n": {"$gt": 1, "$lte": 5}}},
        {"filter": {"n": {"$ne": 3}, "tags": None}},
        {"filter": {"deep": {"e": 1}, "tags": ("x", "y")}},
    ],
)
def test_search_agrees_with_langgraph(prefix, options):
    ours, theirs = (
        {(i.namespace, i.key): (i.value, i.score) for i in filled(store).search(prefix, **options)}
        for store in (InMemoryStore(), langgraph().InMemoryStore())
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "options",
    [{}, {"prefix": ("a", "*"), "max_depth": 2}, {"suffix": ("*", "d")}, {"limit": 1, "offset": 1}],
)
def test_listing_agrees_with_langgraph(options):
    theirs = filled(langgraph().InMemoryStore())
    assert filled(InMemoryStore()).list_namespaces(**options) == theirs.list_namespaces(**options)


def test_a_search_pages_from_the_latest_update():
    store = filled(InMemoryStore())
    store.put(("a", "b"), "1", {})
    assert [item.key for item in store.search(())] == ["1", "4", "3", "2"]
    assert [item.key for item in store.search(("a",), limit=1, offset=1)] == ["4"]


async def test_items_are_kept_by_value_until_deleted():
    store, value = InMemoryStore(), {"items": [1]}
    await store.aput(("a",), "k", value)
    value["items"].append(2)
    store.get(("a",), "k").value["items"].append(3)
    assert (await store.aget(("a",), "k")).value == {"items": [1]}
    await store.adelete(("a",), "k")
    assert (store.get(("a",), "k"), await store.alist_namespaces()) == (None, [])


def test_a_comparison_skips_items_that_lack_the_key():
    assert filled(InMemoryStore()).search((), filter={"other": {"$gt": 0}}) == []


@pytest.mark.parametrize("namespace", [(), ("a.b",), ("",), (1,), "ab"])
def test_a_bad_namespace_is_refused(namespace):
    with pytest.raises(InvalidNamespaceError):
        InMemoryStore().put(namespace, "k", {})


def test_a_batch_with_an_unstorable_value_writes_nothing():
    store = InMemoryStore()
    with pytest.raises(CodecError, match=r"'bad'.*object"):
        store.batch([PutOp(("a",), "good", {}), PutOp(("a",), "bad", {"v": object()})])
    assert store.search(()) == []


def embed(texts):
    return [[text.count("a"), text.count("b")] for text in texts]


async def embed_later(texts):
    return embed(texts)


@pytest.mark.parametrize("function", [embed, embed_later])
async def test_a_query_ranks_by_the_nearest_indexed_text(function):
    store = InMemoryStore(index={"embed": function, "dims": 2, "fields": ["parts[*].text"]})
    await store.aput(("n",), "unindexed", {"parts": [{"text": "a"}]}, index=False)
    await store.aput(("n",), "far", {"title": "aaabbbb"}, index=["title"])
    await store.aput(("n",), "near", {"parts": [{"text": "b"}, {"text": "aa"}]})
    found = [(item.key, item.score) for item in await store.asearch(("n",), query="a")]
    assert found == [("near", 1), ("far", 0.6), ("unindexed", None)]
