"""Graphs with either form of messages share a server."""

import json

import pytest

from tests.support.server import Server

GRAPH = """
from stepwire import START, MessagesState, StateGraph

def reply(state):
    return {"messages": ("ai", type(state["messages"][-1]).__name__)}

graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
"""


@pytest.mark.parametrize("order", [("bare", "chained"), ("chained", "bare")])
def test_a_neighbours_imports_change_nothing(tmp_path, order):
    (tmp_path / "bare.py").write_text(GRAPH)
    (tmp_path / "chained.py").write_text("import langchain_core" + GRAPH)
    config = tmp_path / "stepwire.json"
    config.write_text(json.dumps({"graphs": {name: f"./{name}.py:graph" for name in order}}))
    with Server(tmp_path, f"sqlite:///{tmp_path}/state.db", config=config) as server:
        for name, form in {"bare": "PlainMessage", "chained": "HumanMessage"}.items():
            body = {"assistant_id": name, "input": {"messages": "Hi"}}
            output = server.http.post("/langgraph/runs/wait", json=body).json()
            assert output["messages"][-1]["content"] == form
