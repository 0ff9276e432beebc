"""Tools that return a `Command`."""

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from tests.engine.chat_models import both_engines, chain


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
