"""What projects do that LangGraph lets pass. It also runs with the oldest LangGraph."""

import asyncio
import inspect
from threading import Lock

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph import types
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from stepwire import InvalidGraphError
from stepwire_langgraph import convert
from tests.ecosystem.comparing import THREAD, chain, on_stepwire, outcome, same_on_both
from tests.ecosystem.scripted import call


class Report(BaseModel):
    topic: str
    text: str = ""


class Topic(BaseModel):
    topic: str


def mistype(state):
    return {"text": ["no text"]}


def test_a_last_node_may_write_what_the_model_would_reject():
    def observe(graph):
        first = graph.invoke({"topic": "a"}, THREAD)
        shown = graph.get_state(THREAD).values
        return first, shown, graph.invoke({"topic": "b", "text": ""}, THREAD)

    assert same_on_both(lambda: chain(Report, write=mistype), observe)[1]["text"] == ["no text"]


def test_so_may_a_node_whose_successor_takes_another_schema():
    def mend(state: Topic):
        return {"text": state.topic}

    seen = same_on_both(lambda: chain(Report, write=mistype, mend=mend), outcome, {"topic": "a"})
    assert seen["result"]["text"] == "a"


@pytest.mark.parametrize("defer", [False, True])
def test_a_state_that_the_next_node_could_not_read_is_not_stored(defer):
    builder = StateGraph(Report).add_node(mistype).add_node("read", lambda _: None, defer=defer)
    graph = on_stepwire(builder.set_entry_point("mistype").add_edge("mistype", "read").compile())
    with pytest.raises(ValidationError):
        graph.invoke({"topic": "a"}, THREAD)
    assert graph.get_state(THREAD).values == {"topic": "a"}


@pytest.mark.parametrize("blocking", [True, False])
def test_a_tools_artifact_that_the_node_leaves_out_need_not_be_storable(blocking):
    @tool(response_format="content_and_artifact")
    def connect(name: str):
        """Ask, and open a connection."""
        return interrupt(name), Lock()

    def node(state):
        calls = [call("connect", name=name) | {"id": name} for name in "ab"]
        results = ToolNode([connect]).invoke([AIMessage("", tool_calls=calls)])
        return {"log": [*(it.text for it in results), interrupt("Go on?")]}

    seen = outcome(on_stepwire(chain(node=node)), {}, blocking=blocking)
    assert seen == {"asked": [["a", "b"], ["Go on?"]], "result": {"log": ["yes"] * 3}}


def on_thread(config, thread_id):
    return config | {"configurable": config["configurable"] | {"thread_id": thread_id}}


def show_thread(state, config):
    return {"log": [config["configurable"]["thread_id"]]}


@pytest.mark.parametrize("blocking", [True, False])
def test_a_subgraph_that_is_given_another_thread_id_sees_it(blocking):
    def build():
        saving = chain(show=show_thread, checkpointer=InMemorySaver())
        below = chain(
            show=show_thread,
            declared=chain(show=show_thread).with_config(tags=["below"]),
            calls=lambda _, config: saving.invoke({}, config),
            ask=lambda _: {"log": [interrupt("ok?")]},
        )

        def node(state, config):
            worker = on_thread(config, "worker")
            return {"log": [below.invoke({}, worker)["log"], below.get_state(worker).values["log"]]}

        return chain(node=node)

    log = ["worker"] * 4 + ["yes"]
    assert same_on_both(build, outcome, {}, blocking=blocking)["result"] == {"log": [log, log]}


def test_a_subgraph_that_would_keep_its_state_on_another_thread_is_refused():
    below = chain(show=show_thread, checkpointer=True)
    graph = on_stepwire(chain(node=lambda _, config: below.invoke({}, on_thread(config, "ann"))))
    with pytest.raises(InvalidGraphError, match="keep its state on another thread"):
        graph.invoke({}, THREAD)


@pytest.mark.skipif(not hasattr(types, "GraphOutput"), reason="This LangGraph has no such class.")
def test_a_subgraphs_typed_output_is_langgraphs():
    def node(state):
        output = chain(ask=lambda _: {"log": [interrupt("ok?")]}).invoke({}, version="v2")
        return {"log": [isinstance(output, types.GraphOutput), *output.value["log"]]}

    assert same_on_both(lambda: chain(node=node), outcome, {})["result"] == {"log": [True, "yes"]}


def test_a_root_that_is_invoked_in_its_own_way_is_refused():
    class Guarded(CompiledStateGraph):
        def invoke(self, *_, **__):
            raise PermissionError

    graph = chain(show=show_thread)
    graph.__class__ = Guarded
    with pytest.raises(InvalidGraphError, match="Guarded has its own `invoke`"):
        convert(graph)


def test_an_unconverted_graphs_methods_stay_of_their_kind():
    convert(chain(show=show_thread))
    kinds = inspect.isgeneratorfunction, inspect.isasyncgenfunction, inspect.iscoroutinefunction
    for method in filter(inspect.isfunction, vars(Pregel).values()):
        if "stepwire_langgraph" in method.__code__.co_filename:
            assert [kind(method) for kind in kinds] == [kind(method.__wrapped__) for kind in kinds]
    graph, update = chain(a=lambda _: {"log": [1]}), {"a": {"log": [1]}}
    assert RunnableLambda(graph.stream).invoke({}) == update
    assert asyncio.run(RunnableLambda(graph.astream).ainvoke({})) == update


def test_a_question_from_a_stream_method_that_was_taken_too_early_is_refused():
    below = chain(ask=lambda _: {"log": [interrupt("ok?")]})
    graph = on_stepwire(chain(node=lambda _: {"log": list(early(below, {}))}))
    early = Pregel.stream.__wrapped__
    with pytest.raises(InvalidGraphError, match="before any graph was converted"):
        graph.invoke({}, THREAD)


def test_a_tools_result_is_streamed_beside_another_tools_command():
    @tool
    def look() -> str:
        """Look."""
        return "seen"

    @tool
    def note() -> Command:
        """Take a note."""
        return Command(update={"messages": [ToolMessage("noted", tool_call_id="note")]})

    def observe(graph):
        calls = [call(name) | {"id": name} for name in ("look", "note")]
        input = {"messages": [AIMessage("", tool_calls=calls)]}
        return [it.text for it, _ in graph.stream(input, THREAD, stream_mode="messages")]

    seen = same_on_both(lambda: chain(MessagesState, tools=ToolNode([look, note])), observe)
    assert seen == ["seen", "noted"]
