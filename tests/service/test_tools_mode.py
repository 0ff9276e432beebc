"""The `tools` stream mode, through both APIs."""

from tests.service.helpers import payloads
from tests.support.mock_llm import MockLLM

INPUT = {"messages": 'call current_time {"timezone": "UTC"}'}


def test_a_tools_call_is_streamed(start_server):
    with MockLLM() as llm:
        server = start_server(env=llm.env)
        run = server.run("chat", INPUT, stream_mode="tools")
        started, finished = payloads(list(server.follow(run)), "tools")
        body = {"assistant_id": "chat", "input": INPUT, "stream_mode": "tools"}
        frames = server.http.post("/langgraph/runs/stream", json=body).text
    assert (started["event"], started["input"]) == ("tool-started", {"timezone": "UTC"})
    assert finished["output"]["tool_call_id"] == started["tool_call_id"]
    assert frames.count("event: tools") == 2
