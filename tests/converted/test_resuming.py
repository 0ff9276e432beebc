"""A graph that LangGraph built keeps the engine's promises, where LangGraph's own loop doesn't."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from stepwire import GraphChangedError, InMemorySaver, InvalidGraphError
from stepwire_langgraph import convert
from tests.engine.programs._kit import THREAD, Log, chain, history, logs
from tests.engine.savers import RecordingSaver


def saved(builder, saver=None, **options):
    return convert(builder.compile(**options), checkpointer=saver or InMemorySaver())


def asking_for(*names):
    calls = [{"name": name, "args": {}, "id": name} for name in names]
    return {"messages": [AIMessage("", tool_calls=calls)]}


async def call(graph, input, is_async):
    if is_async:
        return await graph.ainvoke(input, THREAD)
    return await asyncio.to_thread(graph.invoke, input, THREAD)


@pytest.mark.parametrize("renamed", ["ask", "pay"])
def test_a_renamed_node_is_named_and_its_question_stays_open(renamed):
    def build(**names):
        builder = chain(StateGraph(Log), **{names.get("ask", "ask"): lambda _: interrupt("ok?")})
        builder.add_node("quote", logs("quote")).add_node(names.get("pay", "pay"), logs("paid"))
        return builder.add_edge(START, "quote").add_edge("quote", names.get("pay", "pay"))

    saver = InMemorySaver()
    old, new = saved(build(), saver), saved(build(**{renamed: "other"}), saver)
    old.invoke({}, THREAD)
    with pytest.raises(GraphChangedError, match=renamed):
        new.invoke(Command(resume={}), THREAD)
    assert old.invoke(Command(resume={}), THREAD)["log"] == ["quote", "paid"]


@pytest.mark.parametrize("is_async", [False, True])
async def test_two_tools_are_both_shown_and_each_acts_once_on_its_own_answer(is_async):
    acted = []

    def asking(name):
        def act():
            acted.append(answer := f"{name}: {interrupt(name)}")
            return answer

        return tool(name, description="Ask.")(act)

    tools = ToolNode([asking("refund"), asking("delete")])
    graph = saved(chain(StateGraph(MessagesState), tools=tools))
    refund, delete = (await call(graph, asking_for("refund", "delete"), is_async))["__interrupt__"]
    [still] = (await call(graph, Command(resume={delete.id: "no"}), is_async))["__interrupt__"]
    assert still == refund
    output = await call(graph, Command(resume="yes"), is_async)
    assert [message.content for message in output["messages"][1:]] == ["refund: yes", "delete: no"]
    assert acted == ["delete: no", "refund: yes"]


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_lone_tools_question_may_change_its_text(is_async):
    stamps = iter(range(9))
    ask = tool("ask", description="Ask.")(lambda: interrupt(f"ok at {next(stamps)}?"))
    graph = saved(chain(StateGraph(MessagesState), tools=ToolNode([ask])))
    await call(graph, asking_for("ask"), is_async)
    assert (await call(graph, Command(resume="yes"), is_async))["messages"][-1].content == "yes"


async def test_no_crash_passes_a_breakpoint_in_a_graph_that_a_tool_builds():
    paid, saver = [], RecordingSaver()

    @tool
    def buy() -> str:
        """Buy."""
        inner = chain(StateGraph(Log), quote=logs("quote"), pay=paid.append)
        return str(inner.compile(interrupt_before=["pay"]).invoke({}))

    builder = chain(StateGraph(MessagesState), tools=ToolNode([buy], handle_tool_errors=True))
    await saved(builder, saver).ainvoke(asking_for("buy"), THREAD)
    for count in range(1, len(saver.saves) + 1):
        recovered = saved(builder, saver.crashed_after(count))
        assert (await recovered.arun(None, THREAD, recovering=True)).paused
        assert not paid
    await recovered.ainvoke(None, THREAD)
    assert len(paid) == 1


def test_a_router_that_raised_routes_again():
    outcomes = [lambda: "last", lambda: 1 / 0]
    builder = chain(StateGraph(Log), first=logs("first")).add_node("last", logs("last"))
    graph = saved(builder.add_conditional_edges("first", lambda _: outcomes.pop()()))
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD)["log"] == ["first", "last"]


def test_an_update_that_the_model_rejects_leaves_the_last_good_state():
    class Order(BaseModel):
        given: str = ""
        count: int = 0

    nodes = {"count": lambda state: {"count": state.given}, "ship": lambda state: None}
    graph = saved(chain(StateGraph(Order), **nodes))
    with pytest.raises(ValidationError):
        graph.invoke({"given": "many"}, THREAD)
    assert history(graph)[0].values == graph.get_state(THREAD).values == {"given": "many"}
    assert graph.invoke({"given": "3"}, THREAD)["count"] == "3"


def test_a_tasks_id_outlives_a_checkpoint_that_a_crash_loses():
    keys, saver, config = [], RecordingSaver(), THREAD | {"run_id": "the run"}

    def charge(state, runtime: Runtime):
        keys.append(runtime.execution_info.task_id)

    builder = chain(StateGraph(Log), first=logs("first"), charge=charge)
    saved(builder, saver).invoke({}, config)
    saved(builder, saver.crashed_after(1)).invoke(None, config)
    assert keys == [keys[0]] * 2


def test_a_router_sees_its_nodes_whole_result():
    class Narrow(TypedDict):
        log: Annotated[list, operator.add]

    builder = chain(StateGraph(Narrow), first=lambda _: {"to": "last"}).add_node(
        "last", logs("last")
    )
    builder.add_conditional_edges("first", lambda state: state["to"])
    assert convert(builder).invoke({}) == builder.compile().invoke({}) == {"log": ["last"]}


def test_a_builder_that_changes_after_compile_changes_nothing():
    builder = chain(StateGraph(Log), first=logs("first"))
    graph = builder.compile()
    builder.add_node("late", logs("late")).add_edge("first", "late")
    assert convert(graph).invoke({}) == {"log": ["first"]}


def test_only_a_saver_that_holds_nothing_lasting_is_replaced_unasked():
    builder = chain(StateGraph(Log), first=logs("first"))
    assert isinstance(convert(builder.compile(TheirSaver())).checkpointer, InMemorySaver)
    with pytest.raises(InvalidGraphError, match="BaseCheckpointSaver"):
        convert(builder.compile(BaseCheckpointSaver()))
    with pytest.raises(InvalidGraphError, match="Expected a graph"):
        convert(logs)
