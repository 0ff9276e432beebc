"""What ties a tool call to its answer, and a call or a node to the graphs that it calls."""

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from tests.engine.chat_models import both_engines, chain, model, streamed


@pytest.mark.parametrize("to_parent", [False, True])
def test_the_answer_in_a_command_bears_the_name_of_the_tool(to_parent):
    def program(engine):
        def note():
            """Take a note."""
            answers = [ToolMessage("", tool_call_id=call_id) for call_id in ("other", "1")]
            graph = engine.Command.PARENT if to_parent else None
            return engine.Command(graph=graph, update={"messages": answers})

        inner = chain(("tools", engine.ToolNode([note])), engine=engine)
        request = AIMessage("", tool_calls=[{"name": "note", "args": {}, "id": "1"}])
        output = chain(("sub", inner), engine=engine).invoke({"messages": request})
        return [message.name for message in output["messages"][1:]]

    assert both_engines(program) == [None, "note"]


@pytest.mark.parametrize("blocking", [True, False])
def test_the_tokens_of_a_graph_that_a_tool_calls_name_the_call(blocking):
    def program(engine):
        def delegate(topic: str):
            """Ask an expert."""
            expert = chain(
                ("expert", lambda _: {"messages": model(topic).invoke("x")}), engine=engine
            )
            expert.invoke({"messages": []})
            return "done"

        calls = [
            {"name": "delegate", "args": {"topic": topic}, "id": topic.upper()} for topic in "ab"
        ]
        graph = chain(("tools", engine.ToolNode([delegate])), engine=engine)
        request = {"messages": AIMessage("", tool_calls=calls)}
        events = streamed(graph, request, blocking=blocking, stream_mode="messages", subgraphs=True)
        return {(message.content, about.get("lc_tool_call_id")) for _, (message, about) in events}

    assert both_engines(program) == {("a", "A"), ("b", "B"), ("done", None)}


@pytest.mark.parametrize("called", [True, False])
def test_a_subgraph_has_the_metadata_of_its_node(called):
    def program(engine):
        inner = chain(("speak", lambda _: {"messages": AIMessage("Hi")}), engine=engine)
        node = (lambda state: inner.invoke(state)) if called else inner  # noqa: PLW0108
        builder = engine.StateGraph(engine.MessagesState).set_entry_point("sub")
        graph = builder.add_node("sub", node, metadata={"team": "a"}).compile()
        events = streamed(graph, {"messages": []}, stream_mode="messages", subgraphs=True)
        return [about.get("team") for _, (_, about) in events]

    assert both_engines(program) == ["a"]
