"""LangChain's `create_agent`, with a tool that needs approval."""

import pytest

REQUEST = {"messages": [{"role": "user", "content": 'call send_message {"to": "Bo"}'}]}
APPROVAL = {"decisions": [{"type": "approve"}]}
REPLY = "Result: Sent to Bo."


def test_it_pauses_streams_and_survives_kills_through_the_native_api(agent_server, llm):
    server = agent_server
    run = server.run("agent", REQUEST, stream_mode="messages", durability="sync")
    assert run["interrupts"][0]["value"]["action_requests"][0]["args"] == {"to": "Bo"}
    server.kill()
    assert not (server.folder / "sent").exists()

    gate = llm.hold(after=1)
    run = server.start().post(f"/threads/{run['thread_id']}/resume", {"resume": APPROVAL})
    contents = (frame.data["payload"][0]["content"] for frame in server.follow(run))
    assert "Result:" in contents  # While the model is still answering.
    server.kill()
    gate.open()

    frames = list(server.start().follow(run))
    restart = [frame.event for frame in frames].index("restart")
    tokens = [frame.data["payload"][0]["content"] for frame in frames[restart + 1 : -1]]
    assert "".join(tokens) == REPLY != tokens[0]
    messages = server.wait(run)["output"]["messages"]
    assert [message["type"] for message in messages] == ["human", "ai", "tool", "ai"]
    assert (server.folder / "sent").read_text() == "Bo\n"


def test_it_pauses_streams_and_survives_a_kill_through_langgraphs_sdk(agent_server):
    server, sdk = agent_server, pytest.importorskip("langgraph_sdk")
    with sdk.get_sync_client(url=f"{server.url}/langgraph", api_key=None) as client:
        thread_id = client.threads.create()["thread_id"]
        paused = client.runs.wait(thread_id, "agent", input=REQUEST)
        assert paused["__interrupt__"][0]["value"]["action_requests"][0]["name"] == "send_message"
        server.kill()
        server.start()
        assert client.threads.get(thread_id)["status"] == "interrupted"
        parts = client.runs.stream(
            thread_id, "agent", command={"resume": APPROVAL}, stream_mode="messages-tuple"
        )
        messages = [part.data[0] for part in parts if part.event == "messages"]
        tokens = [message["content"] for message in messages if message["type"] != "tool"]
        assert "".join(tokens) == REPLY != tokens[0]
        assert client.threads.get_state(thread_id)["values"]["messages"][-1]["content"] == REPLY
    assert (server.folder / "sent").read_text() == "Bo\n"
