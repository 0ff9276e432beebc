"""New input on a stopped thread. tests/service/test_stopped_threads.py has the rest."""


def test_an_agent_goes_on_after_an_abandoned_approval(agent_server, llm):
    asked = agent_server.run("agent", {"messages": 'call send_message {"to": "Bo"}'})
    agent_server.run("agent", {"messages": "Never mind"}, thread_id=asked["thread_id"])
    sent = llm.requests[-1]["messages"]
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "user"]
    assert sent[2]["tool_call_id"] == sent[1]["tool_calls"][0]["id"]
    assert not (agent_server.folder / "sent").exists()
