"""The service takes and gives a state under the names that its schemas publish."""

from tests.support.server import Server

GRAPH = """
from pydantic import BaseModel, Field
from stepwire import START, StateGraph

class Visit(BaseModel):
    guest_name: str = Field(alias="guestName")

graph = StateGraph(Visit).add_node("a", lambda s: {"guest_name": s.guest_name.title()})
graph = graph.add_edge(START, "a").compile()
"""


def test_input_by_alias(tmp_path):
    (tmp_path / "flow.py").write_text(GRAPH)
    config = tmp_path / "stepwire.json"
    config.write_text('{"graphs": {"g": "./flow.py:graph"}}')
    with Server(tmp_path, f"sqlite:///{tmp_path}/stepwire.db", config=config) as server:
        schemas = server.get("/langgraph/assistants/g/schemas")
        assert schemas["input_schema"]["required"] == ["guestName"]
        assert list(schemas["state_schema"]["properties"]) == ["guest_name"]
        assert schemas["output_schema"]["required"] == ["guest_name"]
        assert server.run("g", {"guestName": "kim"})["output"] == {"guest_name": "Kim"}
        refused = server.http.post("/runs", json={"graph": "g", "input": {"guestName": 1}})
        assert refused.status_code == 422 and "valid string" in refused.text
