"""Items and threads expire. A test moves stored times back, and doesn't wait for them."""

import pytest
from langgraph_sdk import get_sync_client

from tests.memory.graphs import PADDING
from tests.memory.support import INDEX, MOMENT, OFTEN, MemoryServer
from tests.support.server import until

MINUTE = 60_000_000


@pytest.fixture(scope="module", params=["sqlite", "postgres", "cluster"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def database(kind, make_database):
    return make_database("postgres" if kind == "cluster" else kind)


@pytest.fixture(scope="module")
def server(kind, database, tmp_path_factory):
    command = ("serve", "--cluster") if kind == "cluster" else ("serve",)
    server = MemoryServer(tmp_path_factory.mktemp("project"), database.url, command=command)
    with server.configure(
        store={"index": INDEX, "ttl": {"default_ttl": 10, **OFTEN}},
        checkpointer={"ttl": {"default_ttl": 10, "strategy": "keep_latest", **OFTEN}},
    ):
        yield server
    assert "Traceback" not in server.log
    assert "for now" not in server.log


def age_items(database, minutes):
    database.sql(f"UPDATE stepwire_item_details SET expires_at = expires_at - {minutes * MINUTE}")


def keys(server, namespace):
    return {key for key, _ in server.ranked(namespace, refresh_ttl=False)}


def test_items_expire_unless_they_are_read(server, database):
    for key in ("unread", "got", "peeked", "found"):
        server.put("m", key, "pizza" if key == "found" else "tea")
    server.put("m", "longer", "tea", ttl=100)
    server.put("m", "lasting", "tea", ttl=None)
    server.http.put("/langgraph/store/items", json={"namespace": ["m"], "key": "sdk", "value": {}})
    for graph in ("native_blocking", "hosted_blocking"):
        server.in_node(graph, "put", ["m"], f"{graph} unread", {})
        server.in_node(graph, "put", ["m"], f"{graph} lasting", {}, ttl=None)
        server.in_node(graph, "put", ["m"], f"{graph} got", {})
    age_items(database, 6)
    server.get("/store/items", namespace="m", key="got")
    server.get("/langgraph/store/items", namespace="m", key="peeked", refresh_ttl=False)
    server.search("m", "pizza", limit=1)
    for graph in ("native_blocking", "hosted_blocking"):
        server.in_node(graph, "get", ["m"], f"{graph} got")
    age_items(database, 6)
    of_nodes = {f"{it}_blocking {key}" for it in ("native", "hosted") for key in ("got", "lasting")}
    assert keys(server, "m") == {"got", "found", "longer", "lasting", *of_nodes}
    until(lambda: database.sql("SELECT count(*) FROM stepwire_items") == "8")
    assert database.sql("SELECT count(*) FROM stepwire_item_details") == "8"


def test_an_expired_item_is_gone_before_any_sweep(make_database, tmp_path):
    database = make_database("sqlite")
    ttl = {"default_ttl": 10, "refresh_on_read": False}
    with MemoryServer(tmp_path, database.url).configure(store={"ttl": ttl}) as server:
        server.put("m", "key", "tea")
        age_items(database, 6)
        server.get("/store/items", namespace="m", key="key")
        for graph in ("native_blocking", "hosted_blocking"):
            server.in_node(graph, "search", ["m"])
        age_items(database, 6)
        assert server.http.get("/store/items?namespace=m&key=key").status_code == 404
        assert server.search("m") == server.get("/store/namespaces")["namespaces"] == []
        server.put("m", "key", "tea")
        [item] = server.search("m")
        assert item["created_at"] == item["updated_at"]


def test_threads_are_deleted_by_default_and_may_have_their_own_ttl(make_database, tmp_path):
    server = MemoryServer(tmp_path, make_database("sqlite").url)
    with server.configure(checkpointer={"ttl": {"default_ttl": MOMENT, **OFTEN}}):
        with get_sync_client(url=f"{server.url}/langgraph", api_key=None) as client:
            client.threads.create(thread_id="own", ttl=60)
            ttl = client.threads.get("own", include=["ttl"])["ttl"]
        assert (ttl["strategy"], ttl["ttl_minutes"]) == ("delete", 60)
        server.run("hosted_deltas", {"log": []})
        until(lambda: [it["thread_id"] for it in server.get("/threads")["threads"]] == ["own"])


def test_a_thread_of_its_own_ttl_is_deleted(server):
    thread = server.run("hosted_deltas", {"log": []})["thread_id"]
    server.http.patch(f"/langgraph/threads/{thread}", json={"ttl": {"ttl": MOMENT}})
    until(lambda: server.http.get(f"/threads/{thread}").status_code == 404)


def prune(server, database, thread):
    """Lets the thread expire, and returns the history that is left."""
    path, which = f"/threads/{thread}", f"WHERE address = '/{thread}'"
    before = server.get(f"{path}/state", subgraphs=True)
    history = {
        it["checkpoint_id"]: it for it in server.get(f"{path}/history", limit=99)["checkpoints"]
    }
    database.sql(f"UPDATE stepwire_threads SET updated_at = 0, version = version + 1 {which}")
    is_pruned = f"SELECT count(*) FROM stepwire_threads, stepwire_thread_ttls {which}"
    is_pruned += " AND thread_key = key AND pruned_epoch = epoch"
    until(lambda: database.sql(is_pruned) == "1")
    assert essence(server.get(f"{path}/state", subgraphs=True)) == essence(before)
    left = server.get(f"{path}/history")["checkpoints"]
    assert all(it["values"] == history[it["checkpoint_id"]]["values"] for it in left)
    return left


def essence(state):
    below = [task["state"] and essence(task["state"]) for task in state["tasks"]]
    return state["checkpoint_id"], state["values"], state["next"], state["interrupts"], below


@pytest.mark.parametrize("engine", ["native", "hosted"])
def test_what_keep_latest_leaves_reads_and_resumes(server, database, engine):
    graph, notes = f"{engine}_nested", server.folder / "notes"
    notes.write_text("")
    for turn in (1, 2, 3):
        paused = server.run(graph, {"text": PADDING}, thread_id=engine)
        if turn > 1:
            assert len(prune(server, database, engine)) == 1
        done = server.resume(paused, resume=f"yes {turn}", pause=paused["pause"])
        assert done["output"]["log"][-2:] == [turn, f".yes {turn}"]
        assert len(prune(server, database, engine)) == 1
    assert len(done["output"]["log"]) == 6
    assert notes.read_text().count("noted") == 3
    namespaces = "SELECT count(DISTINCT ns) FROM stepwire_records JOIN stepwire_threads"
    assert database.sql(f"{namespaces} ON key = thread_key WHERE address = '/{engine}'") == "2"


@pytest.mark.parametrize("engine", ["native", "hosted"])
def test_an_edited_pause_goes_on_as_if_nothing_was_pruned(server, database, engine):
    outputs = []
    for thread in (f"{engine}-whole", f"{engine}-pruned"):
        paused = server.run(f"{engine}_nested", {"text": PADDING}, thread_id=thread)
        server.post(f"/threads/{thread}/state", {"values": {"log": ["edit"]}, "as_node": "count"})
        if thread.endswith("pruned"):
            prune(server, database, thread)
        outputs.append(server.resume(paused, resume="yes")["output"])
    assert outputs[0] == outputs[1]


def test_a_delta_channel_keeps_the_checkpoints_since_its_snapshot(server, database):
    expected = []
    for turn in range(6):
        expected += ["in", len(expected) + 1]
        run = server.run("hosted_deltas", {"log": ["in"]}, thread_id="deltas")
        assert run["output"]["log"] == expected
        if turn == 3:
            server.post("/threads/deltas/state", {"values": {"log": ["edit"]}})
            expected.append("edit")
        if turn == 4:
            server.post("/threads/deltas/state", {"values": None, "as_node": "__end__"})
        assert len(prune(server, database, "deltas")) < 9


@pytest.mark.parametrize("engine", ["native", "hosted"])
def test_a_member_goes_on_with_a_thread_that_another_has_pruned(make_database, tmp_path, engine):
    database = make_database("postgres")
    one, other = (
        MemoryServer(tmp_path, database.url, command=("serve", "--cluster")) for _ in "ab"
    )
    with one.configure():
        paused = one.run(f"{engine}_nested", {"text": PADDING}, thread_id="t")
        with other.configure(
            checkpointer={"ttl": {"default_ttl": MOMENT, "strategy": "keep_latest", **OFTEN}}
        ):
            until(lambda: database.sql("SELECT count(*) FROM stepwire_thread_ttls") == "1")
            other.stop()
        assert one.resume(paused, resume="yes")["output"]["log"] == [1, ".yes"]
        assert one.restart().get("/threads/t/history")["checkpoints"][0]["values"]["log"] == [
            1,
            ".yes",
        ]
