"""LangGraph takes a task whose router failed as finished. Once imported, it is routed again."""

from contextlib import suppress

import pytest

pytest.importorskip("langgraph")

from langgraph import types
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from langgraph.graph import END, START, StateGraph

from tests.converted.test_thread_conversion import THREAD, Log, answer, imported, line


def failing_once(result):
    failures = [ConnectionError()]

    def call(_):
        if failures:
            raise failures.pop()
        return result

    return call


def shop(order, router, **options):
    builder = StateGraph(Log).add_node("order", order, **options).add_edge(START, "order")
    builder.add_node("ship", lambda _: {"log": ["ship"]})
    builder.add_node("tell", lambda _: {"log": ["tell"]})
    return builder.add_conditional_edges("order", router) if router else builder


def order(_):
    return {"log": ["order"]}


def ask(_):
    return {"log": [types.interrupt("sure?")]}


def stopped(builder, *inputs):
    theirs = builder.compile(TheirSaver())
    for input in inputs:
        with suppress(ConnectionError):
            theirs.invoke(input, THREAD)
    return theirs


def test_the_task_shows_its_failure_and_a_resume_does_the_rest():
    ours = imported(stopped(shop(order, failing_once("ship")).add_edge("order", "tell"), {}))
    [task] = ours.get_state(THREAD).tasks
    assert (task.name, task.error, task.result) == ("order", "ConnectionError()", None)
    assert ours.invoke(None, THREAD) == {"log": ["order", "ship", "tell"]}


def test_a_command_is_not_taken_for_the_route():
    builder = shop(lambda _: types.Command(goto="tell"), failing_once("ship"))
    assert imported(stopped(builder, {})).invoke(None, THREAD) == {"log": ["ship", "tell"]}


def test_the_input_is_routed_again():
    builder = StateGraph(Log).add_node(order).add_conditional_edges(START, failing_once("order"))
    theirs = stopped(builder, {"log": ["in"]})
    assert imported(theirs).invoke(None, THREAD) == {"log": ["in", "order"]}


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_subgraphs_task_is_routed_again(is_declared):
    hidden = {"inner": shop(order, failing_once("ship")).compile()}
    call = hidden["inner"] if is_declared else lambda _: hidden["inner"].invoke({})
    theirs = stopped(line(("call", call)).builder, {})
    assert imported(theirs).invoke(None, THREAD) == {"log": ["order", "ship"]}


def test_a_handler_that_waits_gets_its_answer():
    ours = imported(stopped(shop(order, failing_once("ship"), error_handler=ask), {}))
    assert ours.invoke(answer(ours, "yes"), THREAD) == {"log": ["yes"]}


@pytest.mark.parametrize("router", [None, lambda _: "ship"])
def test_a_task_that_finished_after_a_failure_stays_finished(router):
    ran, flaky = [], failing_once({"log": ["order"]})
    builder = shop(lambda state: ran.append("order") or flaky(state), router)
    ours = imported(stopped(builder.add_node(ask).add_edge(START, "ask"), {}, None))
    result = ours.invoke(answer(ours, "yes"), THREAD)
    assert result == {"log": ["yes", "order", *(["ship"] if router else [])]}
    assert ran == ["order", "order"]


def test_a_past_step_keeps_the_result_that_it_had():
    theirs = stopped(shop(failing_once({"log": ["order"]}), lambda _: END), {}, None)
    _, past, _ = imported(theirs).get_state_history(THREAD)
    assert past.tasks[0].result == {"log": ["order"]}
