"""What is refused, and what comes back whole."""

import json
import resource

import psutil
import pytest

from tests.service.helpers import payloads, refusal

JSON = {"content-type": "application/json"}
MIB = 2**20


def post(server, text, path="/runs"):
    return server.http.post(path, content=text, headers=JSON)


@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"graph": "absent"}, "unknown_graph", "absent"),
        ({"inptu": {}}, "invalid_request", "inptu"),
        ({"input": None}, "invalid_input", "input"),
        ({"input": []}, "invalid_input", "input"),
        ({"input": {"totla": 1}}, "invalid_input", "totla"),
        ({"input": {"total": "1"}}, "invalid_input", "input.total"),
        ({"graph": "typed", "input": {"quantity": "many"}}, "invalid_input", "input.quantity"),
        ({"graph": "typed", "input": {}, "context": {}}, "invalid_input", "context.currency"),
        ({"stream_mode": "tokens"}, "invalid_request", "stream_mode"),
        ({"interrupt_before": ["absent"]}, "unknown_node", "absent"),
        ({"config": {"recursion_limit": 2**70}}, "invalid_request", "config.recursion_limit"),
        ({"config": {"configurable": {"thread_id": "x"}}}, "reserved_key", "thread_id"),
        ({"thread_id": "a\0b"}, "invalid_request", "thread_id"),
        ({"thread_id": "a/b"}, "invalid_request", "thread_id"),
        ({"thread_id": "\ud800"}, "invalid_request", "thread_id"),
        ({"thread_id": 2**70}, "invalid_request", "thread_id"),
        ({"input": {"value": [float("nan")]}}, "invalid_request", "input.value.0"),
        ({"input": {"value": {"\ud800": 1}}}, "invalid_request", "input.value"),
        ({"metadata": {"x": float("inf")}}, "invalid_request", "metadata.x"),
        ({"metadata": {"x": "y" * 70_000}}, "invalid_request", "metadata"),
    ],
)
def test_a_bad_request_is_refused_by_name_and_stores_nothing(server, thread, fields, code, named):
    response = post(
        server, json.dumps({"graph": "echo", "input": {}, "thread_id": thread} | fields)
    )
    assert refusal(response) == (422, code)
    assert named in response.json()["detail"]
    assert server.http.get(f"/threads/{thread}").status_code == 404


def test_nul_and_big_integers_come_back_whole(server):
    odd = {"nul\0": "a\0b", "big": 2**70, "text": "é\u2028💥\r\n\ndata: x", "long": "z" * 600}
    run = server.run("echo", {"value": odd}, metadata=odd, thread_id="é ✓?#%")
    assert run["output"]["log"] == [odd]
    assert payloads(server.follow(run), "values")[-1] == run["output"]
    assert server.get(f"/runs/{run['run_id']}")["metadata"] == odd
    (thread,) = server.get("/threads", metadata=json.dumps(odd))["threads"]
    assert (thread["thread_id"], thread["metadata"]) == ("é ✓?#%", odd)


@pytest.mark.parametrize(
    "path", ["/runs/%00", "/threads/%00", "/threads/%ED%A0%80/state", "/graphs/%00", "/absent"]
)
def test_nothing_has_an_impossible_name(server, path):
    assert refusal(server.http.get(path))[0] == 404


def test_impossible_names_in_queries_find_nothing(server, thread):
    server.run("counter", {}, thread_id=thread)
    assert server.get("/runs", graph="\0", cursor="\0")["runs"] == []
    assert server.get("/threads", graph="\0")["threads"] == []
    for name in ("checkpoint_id", "ns"):
        assert server.http.get(f"/threads/{thread}/state", params={name: "\0"}).status_code == 404


def test_each_value_that_json_lacks_has_one_form(server):
    run = server.run("odd", {})
    expected = {
        "nan": None,
        "big": 2**70,
        "nul": "a\0b",
        "surrogate": "\ufffd",
        "bytes": "/wA=",
        "set": [1],
        "keys": {"[1,2]": 3, "4": 5},
        "time": "2027-01-02T00:00:00+00:00",
        "uuid": "00000000-0000-0000-0000-000000000001",
        "decimal": "1.10",
        "point": {"x": 1},
    }
    assert run["output"] == {"log": [], "value": expected, "client": "<Opaque>"}
    frames = list(server.follow(run, stream_mode="custom,values"))
    assert payloads(frames, "custom") == [{"opaque": "<Opaque>", "cycle": ["<cycle>"]}]
    assert payloads(frames, "values")[-1] == run["output"]
    assert server.get(f"/threads/{run['thread_id']}/state")["values"]["value"] == expected
    assert server.get("/runs", graph="odd")["runs"] == [run]


def test_a_value_that_cannot_be_stored_fails_its_node_by_name(server):
    error = server.run("unstorable", {})["error"]
    assert (error["type"], error["node"]) == ("CodecError", "make")
    assert "'value'" in error["message"]
    assert "Opaque" in error["message"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_as_an_editor_saves_it_reads_like_a_clean_one(server, encoding):
    text = '{\r\n\t"graph": "echo",\r\n\t"input": {"value": "Tromsø"}\r\n}\r\n'
    assert post(server, text.encode(encoding), "/runs?wait=60").json()["output"]["log"] == [
        "Tromsø"
    ]


def test_a_syntax_error_names_its_place(server):
    response = post(server, '{"graph": "echo",\n "input": {"value": oops}}')
    assert refusal(response) == (400, "invalid_json")
    assert "line 2 column 21" in response.json()["detail"]
    assert refusal(post(server, '{"graph": "é"}'.encode("latin-1"))) == (400, "invalid_json")
    assert refusal(server.http.post("/runs", data={"graph": "echo"})) == (415, "not_json")


def test_nesting_is_accepted_up_to_the_limit(server):
    def nested(levels):
        return f'{{"graph": "echo", "input": {{"value": {"[" * levels}{"]" * levels}}}}}'

    assert post(server, nested(98), "/runs?wait=60").json()["status"] == "success"
    for levels in (99, 1_000_000):
        assert refusal(post(server, nested(levels))) == (422, "too_deep")


@pytest.mark.skipif(not psutil.LINUX, reason="Limits the memory of another process.")
def test_the_size_limit_holds_under_a_memory_cap(own_server):
    server = own_server()
    server.run("echo", {})
    process = psutil.Process(server.process.pid)
    uncapped = process.rlimit(resource.RLIMIT_DATA)
    process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 64 * MIB, uncapped[1]))
    chunked = (b" " * MIB for _ in range(200))
    assert refusal(post(server, chunked)) == (413, "body_too_large")
    assert refusal(post(server, b" " * (200 * MIB))) == (413, "body_too_large")
    assert server.run("counter", {})["status"] == "success"

    process.rlimit(resource.RLIMIT_DATA, uncapped)
    text = "x" * (15 * MIB)
    assert server.run("counter", {"value": text})["output"]["value"] == text
