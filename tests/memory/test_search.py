"""Searches rank by meaning, alike with numpy and with pgvector."""

import httpx
import pytest
from langgraph_sdk import get_sync_client

from stepwire_client import Client, ClientError
from tests.memory.support import INDEX, MemoryServer

KEYS = {"ann": "a-key-for-ann-that-only-tests-use", "bob": "a-key-for-bob-that-only-tests-use"}


@pytest.fixture(scope="module", params=["sqlite", "postgres", "pgvector"])
def database(request, make_database):
    return make_database(request.param)


@pytest.fixture(scope="module")
def server(database, tmp_path_factory):
    keys = ",".join(map(":".join, KEYS.items()))
    server = MemoryServer(tmp_path_factory.mktemp("project"), database.url, api_keys=keys)
    server.http.headers["x-api-key"] = KEYS["ann"]
    with server.configure(store={"index": INDEX}):
        yield server


def test_the_nearest_come_first_and_the_unindexed_last(server, database):
    server.put("order", "both", "pizza and tea")
    server.put("order", "food", {"text": "pizza", "other": "bike"})
    server.put("order", "hidden", "pizza", index=False)
    server.put("order", "ride", "bike")
    server.put("order", "parts", {"parts": ["tea", "pizza pizza bike"]}, index=["parts[*]"])
    server.put("order", "textless", {})
    expected = [("food", 1), ("parts", 0.89), ("both", 0.71), ("ride", 0)]
    expected += [("textless", None), ("hidden", None)]
    assert server.ranked("order", "pizza") == expected
    assert server.ranked("order", "pizza", offset=1, limit=2) == expected[1:3]
    assert server.ranked("order", "pizza", filter={"text": "pizza"}) == [expected[0], expected[5]]
    assert {score for _, score in server.ranked("order")} == {None}
    assert server.ranked("nothing", "pizza") == []
    in_arrays = database.sql("SELECT count(plain_vectors) FROM stepwire_item_details") != "0"
    assert in_arrays == (database.kind == "pgvector")


def test_a_put_replaces_the_vectors(server):
    for text, options, score in [("tea", {}, 0), ("pizza", {}, 1), ("pizza", {"index": []}, None)]:
        server.put("again", "key", text, **options)
        assert server.ranked("again", "pizza") == [("key", score)]


@pytest.mark.parametrize("engine", ["native", "hosted"])
@pytest.mark.parametrize(
    ("kind", "prefix"), [("blocking", ""), ("awaiting", "a"), ("awaiting", "")]
)
def test_nodes_get_the_same_ranking(server, engine, kind, prefix):
    graph, namespace = f"{engine}_{kind}", [engine + kind + prefix]
    for text, index in [("pizza", None), ("bike", None), ("more pizza", False)]:
        server.in_node(graph, f"{prefix}put", namespace, text, {"text": text}, index=index)
    run = server.in_node(graph, f"{prefix}search", namespace, query="pizza")
    assert run["output"]["result"] == [["pizza", 1], ["bike", 0], ["more pizza", None]]


def test_langgraphs_client(server):
    with get_sync_client(url=f"{server.url}/langgraph", api_key=KEYS["ann"]) as client:
        client.store.put_item(["sdk"], "food", {"note": "pizza"}, index=["note"])
        client.store.put_item(["sdk"], "hidden", {"text": "pizza"}, index=False)
        found = client.store.search_items(["sdk"], query="pizza")["items"]
    assert [(it["key"], it["score"]) for it in found] == [("food", 1), ("hidden", None)]


def test_our_client_and_another_owner(server):
    with (
        Client(server.url, api_key=KEYS["ann"]) as ann,
        Client(server.url, api_key=KEYS["bob"]) as bob,
    ):
        ann.put_item(["own", "a"], "food", {"text": "pizza"})
        bob.put_item(["own", "b"], "ride", {"text": "bike"})
        assert [(it.key, it.score) for it in bob.search_items(query="pizza")] == [("ride", 0)]
        assert bob.get_item(["own", "a"], "food") is None
        assert bob.namespaces() == [["own", "b"]]
        bob.delete_item(["own", "a"], "food")
        assert ann.get_item(["own", "a"], "food").value == {"text": "pizza"}
        ann.delete_item(["own", "a"], "food")
        assert ann.search_items(["own"], query="pizza") == []
        with pytest.raises(ClientError, match="without periods"):
            ann.get_item(["own.a"], "food")


@pytest.mark.parametrize(("text", "cause"), [("poison", "is away"), ("short", "index.dims is 3")])
def test_a_failed_embedding_stores_nothing(server, text, cause):
    server.put("failing", "key", "pizza")
    answer = server.put("failing", "key", text)
    assert (answer.status_code, answer.json()["code"]) == (424, "embedding_failed")
    assert cause in answer.json()["detail"]
    run = server.in_node("native_blocking", "put", ["failing"], "key", {"text": text})
    assert cause in run["error"]["message"]
    assert [it["value"] for it in server.search("failing")] == [{"text": "pizza"}]
    assert server.http.post("/store/search", json={"query": text}).status_code == 424


def test_a_filter_finds_its_match_behind_many_nearer_items(server, database):
    server.put("many", "far", {"text": "tea", "wanted": True})
    server.put("many", "near", "pizza")
    for table, copied in [
        ("items", "created_at, value"),
        ("item_details", "embedder, vectors, plain_vectors"),
    ]:
        database.sql(f"""
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < 1100)
            INSERT INTO stepwire_{table} (owner, namespace, key, updated_at, {copied})
            SELECT owner, namespace, 'copy ' || n, updated_at, {copied}
            FROM stepwire_{table}, numbers WHERE key = 'near'
        """)
    for query in ("pizza", None):
        assert [key for key, _ in server.ranked("many", query, filter={"wanted": True})] == ["far"]
        pages = [server.ranked("many", query, limit=600, offset=at) for at in (0, 600)]
        assert len({*pages[0], *pages[1]}) == 1102
        assert pages[1][-1][0] == "far"


def test_large_items_come_in_parts_and_none_is_lost(server):
    for number in range(5):
        server.put("large", str(number), {"text": "pizza" + " tea" * number, "pad": "x" * 2**21})
    assert [key for key, _ in server.ranked("large", "pizza", offset=1, limit=3)] == list("123")
    assert [key for key, _ in server.ranked("large", offset=1)] == list("3210")


def test_an_item_with_very_many_texts(server):
    server.put("wide", "key", {"parts": ["tea"] * 3000 + ["pizza"]}, index=["parts[*]"])
    assert server.ranked("wide", "pizza") == [("key", 1)]


@pytest.mark.parametrize("fields", [{"index": "text"}, {"ttl": 0}, {"ttl": True}, {"ttl": 1e30}])
def test_a_bad_option_is_named(server, fields):
    answer = server.put("bad", "key", "tea", **fields)
    assert answer.status_code == httpx.codes.UNPROCESSABLE_ENTITY
    run = server.in_node("hosted_blocking", "put", ["bad"], "key", {}, **fields)
    for said in (answer.json()["detail"], run["error"]["message"]):
        assert next(iter(fields)) in said
