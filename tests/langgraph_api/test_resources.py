"""Threads, assistants and the store, through the Python SDK."""

from uuid import uuid4

import pytest
from langgraph_sdk import get_client
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from tests.langgraph_api.chatting import CONFIG, Gate, named, new_thread, read_until, say, texts


async def test_a_threads_life(server, client):
    made = await client.threads.create(metadata={"team": "a"})
    thread = made["thread_id"]
    assert (made["status"], made["values"]) == ("idle", None)
    state = await client.threads.get_state(thread)
    assert (state["values"], state["next"], state["checkpoint"]) == ({}, [], None)
    assert await client.threads.get_history(thread) == []
    with pytest.raises(ConflictError):
        await client.threads.create(thread_id=thread)
    assert await client.threads.create(thread_id=thread, if_exists="do_nothing") == made

    await client.runs.wait(thread, "chat", input=say("hi"))
    changed = await client.threads.update(thread, metadata={"title": "Hi"})
    assert changed["metadata"].keys() == {"team", "graph_id", "assistant_id", "title"}
    assert texts(changed["values"]) == ["hi", "You said: hi"]
    assert await client.threads.update(thread, metadata={}, return_minimal=True) is None
    assert server.get(f"/threads/{thread}")["metadata"] == changed["metadata"]

    await client.threads.delete(thread)
    with pytest.raises(NotFoundError):
        await client.runs.create(thread, "chat", input=say("hi"))
    await client.runs.wait(thread, "chat", input=say("hi"), if_not_exists="create")


async def test_searching_threads(start_server, new_database):
    server = start_server(new_database(), config=CONFIG)
    async with get_client(url=f"{server.url}/langgraph", api_key=None) as client:
        for name in "bca":
            await client.threads.create(thread_id=name, metadata={"team": "x"})
        await client.threads.create(thread_id="d")
        await client.runs.wait("c", "chat", input=say("refund"))

        async def found(**query):
            threads = await client.threads.search(**{"metadata": {"team": "x"}} | query)
            return "".join(thread["thread_id"] for thread in threads)

        assert await found() == "acb"
        assert await found(sort_by="thread_id", sort_order="asc", offset=1) == "bc"
        assert await found(sort_by="updated_at", limit=1) == "c"
        assert await found(ids=["a", "d", "no/such\0"]) == "a"
        assert (
            await found(status="interrupted") == await found(metadata={"graph_id": "chat"}) == "c"
        )
        assert await client.threads.search(ids=["d"], select=["status"]) == [{"status": "idle"}]
        assert len(await client.runs.list("c", status="success")) == 1
    for offset, following in ((0, "3"), (3, None), (9, None)):
        page = server.http.post("/langgraph/threads/search", json={"limit": 3, "offset": offset})
        assert page.headers["x-pagination-total"] == "4"
        assert page.headers.get("x-pagination-next") == following


async def test_history(client):
    thread = await new_thread(client)
    await client.runs.wait(thread, "chat", input=say("hi"))
    history = await client.threads.get_history(thread)
    assert [state["metadata"]["step"] for state in history] == [2, 1, 0, -1]
    point = history[1]["checkpoint"]
    for before in (point["checkpoint_id"], point, {"configurable": point}):
        assert await client.threads.get_history(thread, before=before) == history[2:]
    assert await client.threads.get_history(thread, metadata={"source": "input"}) == history[3:]
    assert await client.threads.get_state(thread, checkpoint=point) == history[1]
    assert await client.threads.get_history(thread, checkpoint=point) == [history[1]]
    for excluding in ({"metadata": {"source": "input"}}, {"before": point}):
        assert await client.threads.get_history(thread, checkpoint=point, **excluding) == []
    chosen = {"next": [], "values": {"turns": 1}}
    select = ["next", "values.turns"]
    assert await client.threads.get_state(thread, select=select) == chosen
    assert await client.threads.get_history(thread, limit=1, select=select) == [chosen]


async def test_editing_state(server, client):
    thread = (await client.threads.create(graph_id="chat"))["thread_id"]
    made = await client.threads.update_state(thread, say("hi"), as_node="__start__")
    state = await client.threads.get_state(thread)
    assert (state["checkpoint"], state["next"]) == (made["checkpoint"], ["agent"])
    assert texts(await client.runs.wait(thread, "chat")) == ["hi", "You said: hi"]
    await client.runs.create(thread, "chat", input=say(Gate(server).text))
    with pytest.raises(ConflictError):
        await client.threads.update_state(thread, {"turns": 1})
    await client.threads.delete(thread)


async def test_a_thread_made_from_supersteps(client):
    def supersteps(node):
        return [{"updates": [{"values": say("hi"), "as_node": node}]}]

    request = {"thread_id": str(uuid4()), "graph_id": "chat"}
    with pytest.raises(UnprocessableEntityError, match="no node 'nope'"):
        await client.threads.create(**request, supersteps=supersteps("nope"))
    made = await client.threads.create(**request, supersteps=supersteps("count"))
    assert texts(made["values"]) == ["hi"]


async def test_a_subgraphs_state(client):
    thread = await new_thread(client)
    await client.runs.wait(thread, "desk", input=say("refund"))
    (task,) = (await client.threads.get_state(thread))["tasks"]
    assert task["interrupts"][0]["value"] == {"approve": {"order": "A1"}}
    inner = await client.threads.get_state(thread, checkpoint=task["checkpoint"])
    assert inner["next"] == ["refund"]
    assert (await client.threads.get_history(thread, checkpoint=task["checkpoint"]))[0] == inner
    (task,) = (await client.threads.get_state(thread, subgraphs=True))["tasks"]
    assert (task["checkpoint"], task["state"]) == (None, inner)


async def test_a_threads_stream_follows_runs_in_the_order_of_execution(server, client):
    thread, gate = await new_thread(client), Gate(server)

    async def start(**request):
        return (await client.runs.create(thread, "chat", **request))["run_id"]

    first = await start(input=say(gate.text), interrupt_before=["count"])
    queued = await start(input=say("two"))
    live = await client.threads.join_stream(thread)
    assert (await anext(live)).data == {"run_id": first, "attempt": 1}
    gate.open()
    await client.runs.join(thread, first)
    resumed = await start()

    def is_last(part):
        return part.data == {"status": "run_done", "run_id": queued}

    parts = await read_until(live, is_last)
    done = [data["run_id"] for data in named(parts, "metadata") if "status" in data]
    assert done == [first, resumed, queued]
    for position, part in enumerate(parts[:-1]):
        rest = await client.threads.join_stream(thread, last_event_id=part.id)
        assert await read_until(rest, is_last) == parts[position + 1 :]
    bare = await client.threads.join_stream(thread, last_event_id="-", stream_mode="lifecycle")
    assert [part.event for part in await read_until(bare, is_last)] == ["metadata"] * 6


async def test_assistants(client):
    (chat,) = await client.assistants.search(graph_id="chat", metadata={"created_by": "system"})
    assert await client.assistants.get("chat") == await client.assistants.get(chat["assistant_id"])
    assert texts(await client.runs.wait(None, chat["assistant_id"], input=say("hi")))[0] == "hi"
    page = await client.assistants.search(
        sort_by="name", sort_order="asc", limit=2, select=["name"], response_format="object"
    )
    assert page == {"assistants": [{"name": "chat"}, {"name": "desk"}], "next": "2"}
    drawing = await client.assistants.get_graph("chat")
    assert {"source": "agent", "target": "refund", "conditional": True} in drawing["edges"]
    for xray in (True, 1, 2):
        opened = await client.assistants.get_graph("desk", xray=xray)
        assert "inner:agent" in [node["id"] for node in opened["nodes"]]
    schemas = await client.assistants.get_schemas("chat")
    assert schemas["state_schema"]["properties"].keys() == {"messages", "turns"}
    with pytest.raises(NotFoundError, match="The graphs are"):
        await client.assistants.get("nope")


async def test_the_store_is_the_one_that_nodes_see(client):
    store, user = client.store, ["users", "u1"]
    await store.put_item(user, "note", {"likes": "tea"}, index=False)
    seen = (await client.runs.wait(None, "mirror", input={"notes": []}))["seen"]
    assert seen["note"] == {"likes": "tea"}
    assert (await store.get_item(user, "visit"))["value"] == {"by": "node"}
    (item,) = (await store.search_items(["users"], filter={"likes": "tea"}))["items"]
    assert (item["namespace"], item["key"], item["score"]) == (user, "note", None)
    assert await store.list_namespaces(suffix=["u1"], max_depth=1) == {"namespaces": [["users"]]}
    await store.delete_item(user, "note")
    assert await store.get_item(user, "note") is None
