"""Which embedder is used, and what becomes of items when it changes."""

import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.encryption.support import NEW, stepwire
from tests.memory.support import INDEX, MemoryServer
from tests.released.harness import SETS, Postgresql, Sqlite
from tests.support.server import until

EMBEDDED = "older items are embedded."


@pytest.mark.parametrize("kind", ["sqlite", "pgvector"])
def test_items_follow_the_index(make_database, kind, tmp_path):
    with MemoryServer(tmp_path, make_database(kind).url).configure() as server:
        server.put("m", "food", {"text": "pizza", "title": "tea"})
        server.put("m", "own", {"note": "pizza bike"}, index=["note"])
        server.put("m", "hidden", "pizza", index=False)
        server.put("m", "bad", "poison")
        unranked = [("bad", None), ("hidden", None)]
        for _ in range(2):
            assert server.ranked("m", "pizza") == [*unranked, ("own", None), ("food", None)]
        server.stop()
        assert server.log.count("nothing is ranked") == 1

        # What the start could not embed, the first search does.
        (tmp_path / "outage").touch()
        server.configure(store={"index": INDEX}).start().wait_for_log("embedded later")
        (tmp_path / "outage").unlink()
        assert server.ranked("m", "pizza") == [("food", 1), ("own", 0.71), *unranked]
        server.wait_for_log("'m.bad' is not ranked")

        changed = {"embed": "./graphs.py:embed_backwards", "fields": ["title"]}
        server.configure(store={"index": INDEX | changed}).restart().wait_for_log(EMBEDDED)
        assert server.ranked("m", "pizza") == [("own", 0.71), ("food", 0), *unranked]


@pytest.mark.parametrize("kind", ["sqlite", "pgvector"])
def test_with_a_key_no_vector_is_plain(make_database, kind, tmp_path):
    database = make_database(kind)
    with MemoryServer(tmp_path, database.url).configure(store={"index": INDEX}) as server:
        server.put("m", "before", "pizza")
        server.stop()
        assert stepwire("encrypt", url=database.url, key=NEW).returncode == 0
        assert database.sql("SELECT count(plain_vectors) FROM stepwire_item_details") == "0"
        server.settings["encryption_key"] = NEW
        server.start().put("m", "after", "tea")
        assert server.ranked("m", "pizza") == [("before", 1), ("after", 0)]
    encrypted = "plain_vectors IS NULL AND length(vectors) = 4 + 3 * 4 + 34"
    assert database.sql(f"SELECT count(*) FROM stepwire_item_details WHERE {encrypted}") == "2"


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_items_of_a_release_are_embedded(request, kind, tmp_path):
    database = Sqlite(tmp_path) if kind == "sqlite" else Postgresql(request.getfixturevalue(kind))
    database.restore(SETS / "c920061")
    index = {"embed": "./graphs.py:embed", "dims": 3}
    with MemoryServer(tmp_path, database.url).configure(store={"index": index}) as server:
        server.wait_for_log(EMBEDDED)
        found = server.post("/store/search", {"query": "tea", "filter": {}})["items"]
    assert found
    assert None not in [item["score"] for item in found]


def test_members_of_a_cluster_share_the_vectors(make_database, tmp_path):
    database = make_database("pgvector")
    one, other = (
        MemoryServer(tmp_path, database.url, command=("serve", "--cluster")) for _ in "ab"
    )
    one.configure(store={"index": INDEX, "ttl": {"sweep_interval_minutes": 0.001}})
    with one, other:
        one.put("m", "food", "pizza")
        other.in_node("native_blocking", "put", ["m"], "ride", {"text": "bike"})
        other.put("m", "brief", "pizza", ttl=0.001)
        until(lambda: database.sql("SELECT count(*) FROM stepwire_items") == "2")
        assert one.ranked("m", "pizza") == other.ranked("m", "pizza") == [("food", 1), ("ride", 0)]


@pytest.mark.parametrize("executors", [0, 1])
def test_an_async_embedder(make_database, tmp_path, executors):
    server = MemoryServer(tmp_path, make_database("sqlite").url, executors=executors)
    with server.configure(store={"index": INDEX | {"embed": "./graphs.py:embed_async"}}):
        server.put("m", "http", "pizza")
        server.in_node("hosted_blocking", "put", ["m"], "sync", {"text": "pizza tea"})
        server.in_node("native_awaiting", "aput", ["m"], "async", {"text": "tea"})
        blocked = server.in_node("native_awaiting", "put", ["m"], "blocked", {"text": "tea"})
        assert "must await store.aput" in blocked["error"]["message"]
        assert server.ranked("m", "pizza") == [("http", 1), ("sync", 0.71), ("async", 0)]


class _Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        data = [{"embedding": [float("pizza" in text), 1.0]} for text in texts]
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


_NO_TOKENIZER = """
import tiktoken
tiktoken.encoding_for_model = lambda _: type("Words", (), {
    "encode": lambda text, **_: text.split(), "encode_ordinary": lambda text: text.split()
})
"""


def test_a_providers_model(make_database, tmp_path):
    pytest.importorskip("langchain_openai")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as provider:
        Thread(target=provider.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{provider.server_port}"
        env = {"OPENAI_API_BASE": url, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused"}
        server = MemoryServer(tmp_path, make_database("sqlite").url, env=env)
        server.configure(store={"index": INDEX | {"embed": "openai:small", "dims": 2}})
        with (tmp_path / "graphs.py").open("a") as graphs:  # The real one downloads its tables.
            graphs.write(_NO_TOKENIZER)
        with server:
            server.put("m", "food", "likes pizza")
            server.put("m", "ride", "owns a bike")
            assert server.ranked("m", "pizza") == [("food", 1), ("ride", 0.71)]
        provider.shutdown()


@pytest.mark.parametrize(
    ("embed", "cause"),
    [("./graphs.py:missing", "no attribute"), ("./graphs.py:WORDS", "a function"), ("no:x", "no")],
)
def test_an_embedder_that_cannot_be_loaded_stops_the_start(make_database, tmp_path, embed, cause):
    server = MemoryServer(tmp_path, make_database("sqlite").url)
    with server.http:
        assert server.configure(store={"index": INDEX | {"embed": embed}}).spawn().wait_for_exit()
    assert cause in server.log.partition(f'"store.index.embed" from {embed}')[2]


def test_numpy_is_not_imported_at_the_start():
    program = (
        "import sys, stepwire_server.app, stepwire_server.executor.process;"
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_put_by_an_older_member_outdates_the_vectors(make_database, kind, tmp_path):
    database = make_database(kind)
    with MemoryServer(tmp_path, database.url).configure(store={"index": INDEX}) as server:
        server.put("other", "source", "tea")
        server.put("m", "key", "pizza")
        tea = "SELECT value FROM stepwire_items WHERE key = 'source'"
        database.sql(f"UPDATE stepwire_items SET value = ({tea}), updated_at = updated_at + 1")
        assert server.ranked("m", "tea") == [("key", 1)]


def test_a_reload_brings_the_new_index(make_database, tmp_path):
    server = MemoryServer(tmp_path, make_database("sqlite").url, command=("serve", "--reload"))
    with server.configure():
        server.put("m", "food", "pizza")
        server.configure(store={"index": INDEX}).wait_for_log(EMBEDDED)
        assert server.ranked("m", "pizza") == [("food", 1)]
