"""Subgraphs."""

from typing_extensions import TypedDict

from stepwire import Command, InMemorySaver, Send, StateGraph, get_stream_writer, interrupt
from tests.engine.programs._kit import THREAD, Log, attempt, before, chain, history, listed, logs


class Inner(TypedDict):
    x: int
    own: str


def asking(checkpointer=None, **options):
    builder = chain(StateGraph(Log), a=logs("a"), ask=lambda s: {"log": [interrupt("?")]})
    return builder.compile(checkpointer, **options)


def around(inner):
    builder = chain(StateGraph(Log), first=logs("first"), inner=inner, last=logs("last"))
    return builder.compile(InMemorySaver())


def try_subgraph_with_keys_of_its_own():
    inner = chain(StateGraph(Inner), a=lambda s: {"own": "o"}, b=lambda s: {"x": len(s)}).compile()
    graph = around(inner)
    yield list(graph.stream({"x": 1}, THREAD, subgraphs=True))
    yield list(graph.stream({"x": 1}, THREAD, subgraphs=True, stream_mode="values", version="v2"))
    yield [name for name, _ in around(graph).get_subgraphs(recurse=True)]
    yield [name for name, _ in graph.get_subgraphs(namespace="inner")]


def try_streaming_a_subgraph_inside_a_node():
    inner = chain(StateGraph(Log), a=lambda s: get_stream_writer()("deep"), b=logs("b")).compile()

    def node(state, config):
        updates = list(inner.stream({}, config, stream_mode=["updates"]))
        return {"log": [str(updates), *(str(list(inner.stream({}, c))) for c in (None, config))]}

    for subgraphs in (False, True):
        modes = ["updates", "custom"]
        yield list(around(node).stream({}, THREAD, stream_mode=modes, subgraphs=subgraphs))


def try_two_calls_in_one_node():
    inner = asking()
    graph = around(lambda state: {"log": inner.invoke({})["log"] + inner.invoke({})["log"]})
    yield list(graph.stream({}, THREAD, subgraphs=True))
    for answer in "yz":
        [question] = graph.get_state(THREAD).interrupts
        yield list(graph.stream(Command(resume={question.id: answer}), THREAD, subgraphs=True))


def try_bare_answers_two_levels_down():
    graph = around(chain(StateGraph(Log), deep=asking()).compile())
    yield graph.invoke({}, THREAD), graph.get_state(THREAD, subgraphs=True)
    yield graph.invoke(Command(resume="yes"), THREAD)


def try_editing_a_paused_subgraph():
    for as_node in (None, "ask"):
        graph = around(asking(interrupt_before=["ask"]))
        graph.invoke({}, THREAD)
        inner = graph.get_state(THREAD, subgraphs=True).tasks[0].state
        yield graph.update_state(inner.config, {"log": ["edit"]}, as_node)
        yield graph.get_state(THREAD, subgraphs=True), graph.invoke(None, THREAD)


def try_editing_a_subgraph_that_asked():
    for as_node, input in [(None, Command(resume="yes")), ("ask", None)]:
        graph = around(asking())
        graph.invoke({}, THREAD)
        graph.update_state(graph.get_state(THREAD).tasks[0].state, {"log": ["edit"]}, as_node)
        yield graph.invoke(input, THREAD)


def try_replay_before_a_subgraph_that_asks():
    for checkpointer in (None, True):
        graph = around(asking(checkpointer))
        graph.invoke({}, THREAD)
        graph.invoke(Command(resume="first"), THREAD)
        yield list(graph.stream(None, before(graph, "inner"), subgraphs=True))
        yield graph.invoke(Command(resume="second"), THREAD)


def try_subgraph_that_remembers():
    inner = chain(StateGraph(Log), a=lambda s: {"log": [len(s["log"])]}).compile(True)
    graph = around(lambda state: {"x": len(inner.invoke({"log": ["call"]})["log"])})
    yield [graph.invoke({}, THREAD)["x"] for _ in range(3)]
    yield graph.get_state({"configurable": {"thread_id": "1", "checkpoint_ns": "inner"}}).values
    yield graph.invoke(None, [s for s in history(graph) if s.next == ("inner",)][1].config)


def try_subgraph_with_a_saver_of_its_own():
    inner = asking(InMemorySaver())
    graph = around(inner)
    yield graph.invoke({}, THREAD), graph.invoke(Command(resume="yes"), THREAD)
    counter = chain(StateGraph(Log), a=logs("a")).compile(InMemorySaver())
    for node in (counter, lambda state: counter.invoke({}, {"configurable": {"thread_id": "2"}})):
        graph = chain(StateGraph(Log), node=node).compile()
        yield attempt(graph.invoke, {}, THREAD), attempt(graph.invoke, {}, THREAD)


def try_question_in_a_subgraph_that_stores_nothing():
    graph = around(asking(False))
    yield graph.invoke({}, THREAD), graph.invoke(Command(resume="yes"), THREAD)


def try_handing_over_to_the_parent():
    for goto in ("other", Send("other", {"x": 7}), ()):

        def leave(state, goto=goto):
            return Command(graph=Command.PARENT, goto=goto, update={"log": ["left"]})

        inner = chain(StateGraph(Log), a=logs("a"), leave=leave, never=logs("never")).compile()
        builder = chain(StateGraph(Log), inner=inner)
        graph = builder.add_node("other", lambda s: {"log": [s.get("x")]}).compile(InMemorySaver())
        yield list(graph.stream({}, THREAD, subgraphs=True)), history(graph)


async def try_map_reduce_over_subgraphs():
    inner = chain(StateGraph(Log), ask=lambda s: {"log": [interrupt(s["x"])]}).compile()

    async def work(state):
        return {"log": (await inner.ainvoke(state))["log"]}

    builder = StateGraph(Log).add_node(work).add_node("sum", lambda s: {"x": sum(s["log"])})
    builder.set_conditional_entry_point(lambda s: [Send("work", {"x": n}) for n in range(12)])
    graph = builder.add_edge("work", "sum").compile(InMemorySaver())
    await graph.ainvoke({}, THREAD)
    state = await graph.aget_state(THREAD, subgraphs=True)
    yield state
    answers = {item.id: item.value * 2 for item in state.interrupts}
    yield (await listed(graph.astream(Command(resume=answers), THREAD, stream_mode="values")))[-1]
