"""Bad input gets an error that names its cause."""

import operator
from typing import Annotated, TypedDict

import pytest

from stepwire import (
    START,
    InjectedStore,
    InMemorySaver,
    InMemoryStore,
    InvalidGraphError,
    InvalidUpdateError,
    MessagesState,
    StateGraph,
    ToolNode,
    add_messages,
    message_to_wire,
    task,
)
from tests.engine.chat_models import THREAD, chain


def idle(state):
    return None


def request(name):
    return {
        "messages": [
            {"role": "ai", "content": "", "tool_calls": [{"name": name, "args": {}, "id": "1"}]}
        ]
    }


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: chain(idle, message_form="xml"), InvalidGraphError, "'plain' or 'langchain'"),
        (lambda: chain(idle).batch([{}, {}], [{}]), ValueError, "2 inputs, but 1 configs"),
        (lambda: message_to_wire({"content": "Hi"}), ValueError, "with a role"),
        (lambda: add_messages([], [], format="xml"), ValueError, "Unrecognized format"),
        (lambda: ToolNode([idle]).invoke({"messages": []}), ValueError, "No message found"),
        (
            lambda: ToolNode([idle]).invoke([{"role": "user", "content": "Hi"}]),
            ValueError,
            "No AIMessage",
        ),
    ],
)
def test_a_bad_argument(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_two_schemas_with_different_reducers_for_one_key():
    class Added(TypedDict):
        n: Annotated[int, operator.add]

    class Multiplied(TypedDict):
        n: Annotated[int, operator.mul]

    with pytest.raises(InvalidGraphError, match="already exists with a different type"):
        builder = StateGraph(Added, output_schema=Multiplied).add_node(idle)
        builder.add_edge(START, "idle").compile()


def test_a_blocking_call_of_an_async_tool_or_wrapper():
    async def later():
        """Wait."""

    def now():
        """Go."""

    async def wrap(request, execute):
        return await execute(request)

    with pytest.raises(TypeError, match="'later' is async"):
        ToolNode([later]).invoke(request("later"))
    with pytest.raises(TypeError, match="awrap_tool_call is async"):
        ToolNode([now], awrap_tool_call=wrap).invoke(request("now"))


def test_a_tool_that_wants_a_store_in_a_graph_without_one():
    def recall(store: Annotated[object, InjectedStore()]):
        """Remember."""

    with pytest.raises(ValueError, match="Cannot inject store"):
        chain(("tools", ToolNode([recall]))).invoke(request("recall"))


def test_a_filter_with_an_unknown_operator():
    store = InMemoryStore()
    store.put(("a",), "key", {"n": 1})
    with pytest.raises(ValueError, match=r"Unsupported operator: \$near"):
        store.search(("a",), filter={"n": {"$near": 1}})


def test_an_edit_after_parallel_nodes_that_names_none():
    builder = StateGraph(MessagesState).add_node("a", idle).add_node("b", idle)
    graph = builder.add_edge(START, "a").add_edge(START, "b").compile(InMemorySaver())
    graph.invoke({"messages": []}, THREAD)
    with pytest.raises(InvalidUpdateError, match="the last step ran a, b"):
        graph.update_state(THREAD, {"messages": "edit"})


def test_a_task_in_a_router_during_an_edit():
    builder = StateGraph(MessagesState).add_node(idle).add_edge(START, "idle")
    builder.add_conditional_edges("idle", lambda state: task(idle)(state).result())
    with pytest.raises(RuntimeError, match="while the state is being edited"):
        builder.compile(InMemorySaver()).update_state(THREAD, {"messages": "edit"}, "idle")
