"""Transformers that were written for LangGraph, and tools that are plain functions."""

import sys

import pytest

import stepwire
from tests.engine.chat_models import chain, model, streamed
from tests.engine.engines import langgraph
from tests.engine.programs._kit import listed


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_transformer_on_langgraphs_classes(blocking):
    class Nodes(langgraph().StreamTransformer):
        required_stream_modes = ("updates",)

        def init(self):
            self.names = langgraph().StreamChannel("names")
            return {"names": self.names}

        def process(self, event):
            if event["method"] == "updates":
                self.names.push(*event["params"]["data"])
            return True

    graph = chain(("a", lambda _: None), ("b", lambda _: None), transformers=[Nodes])
    if blocking:
        names = list(graph.stream_events({}, version="v3").extensions["names"])
    else:
        names = await listed(graph.astream_events({}, version="v3").extensions["names"])
    assert names == ["a", "b"]


@pytest.mark.parametrize("blocking", [True, False])
def test_a_plain_functions_calls_are_streamed_without_langchain(blocking, monkeypatch):
    def invert(number: int, runtime: stepwire.ToolRuntime):
        runtime.emit_output_delta("working")
        return 1 / number

    monkeypatch.delitem(sys.modules, "langchain_core", raising=False)
    graph = chain(("tools", stepwire.ToolNode([invert], handle_tool_errors=True)))

    def events(number):
        call = {"name": "invert", "args": {"number": number}, "id": "1"}
        input = {"messages": [{"type": "ai", "content": "", "tool_calls": [call]}]}
        return streamed(graph, input, blocking=blocking, stream_mode="tools")

    started, delta, finished = events(2)
    assert (started["tool_name"], started["input"]) == ("invert", {"number": 2})
    assert delta == {"event": "tool-output-delta", "tool_call_id": "1", "delta": "working"}
    assert finished["output"].content == "0.5"
    failed = {"event": "tool-error", "tool_call_id": "1", "message": "division by zero"}
    assert events(0)[-1] == failed


@pytest.mark.filterwarnings("ignore")
def test_langchains_redaction_shows_in_a_reply():
    pii = pytest.importorskip("langchain.agents.middleware").PIIMiddleware
    transformers = pii("email", apply_to_output=True).transformers
    graph = chain(("a", lambda _: {"messages": model("To a@b.com now").invoke("x")}))
    [reply] = graph.stream_events({}, version="v3", transformers=transformers).messages
    assert str(reply.text) == reply.output.text == "To [REDACTED_EMAIL] now"
