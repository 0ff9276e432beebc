"""Subgraphs that no node declares, and what subgraphs hand to their parents."""

import pytest

from stepwire import (
    START,
    Command,
    InMemorySaver,
    InvalidUpdateError,
    MessagesState,
    Send,
    StateGraph,
    ToolNode,
    entrypoint,
    interrupt,
)
from tests.engine.programs._kit import THREAD, Log, chain, history, logs


def inner_graph():
    builder = chain(StateGraph(Log), first=logs("first"), ask=lambda _: {"x": interrupt("?")})
    return builder.add_node("beside", logs("beside")).add_edge("first", "beside").compile()


def namespace_of(graph, input):
    paths = [ns for ns, _ in graph.stream(input, THREAD, subgraphs=True)]
    return {"configurable": {"thread_id": "1", "checkpoint_ns": "|".join(max(paths))}}


def from_a_tool():
    def work() -> str:
        """Work."""
        return str(inner_graph().invoke({"log": ["given"]}))

    graph = chain(StateGraph(MessagesState), tools=ToolNode([work])).compile(InMemorySaver())
    calls = [{"name": "work", "args": {}, "id": "1"}]
    return graph, {"messages": {"role": "ai", "content": "", "tool_calls": calls}}


def after_another_graph():
    other = chain(StateGraph(MessagesState), other=lambda _: None).compile()

    def node(state):
        other.invoke({"messages": []})
        inner_graph().invoke({"log": ["given"]})

    return chain(StateGraph(MessagesState), node=node).compile(InMemorySaver()), {"messages": []}


@pytest.mark.parametrize("build", [from_a_tool, after_another_graph])
def test_a_subgraph_that_no_node_declares_has_a_state_and_a_history(build):
    graph, input = build()
    inner = namespace_of(graph, input)
    state = graph.get_state(inner)
    assert (state.values, state.next) == ({"log": ["given", "first"]}, ("ask",))
    assert [(task.name, task.result) for task in state.tasks] == [
        ("ask", None),
        ("beside", {"log": ["beside"]}),
    ]
    assert state.interrupts == graph.get_state(THREAD).interrupts
    graph.invoke(Command(resume=7), THREAD)
    assert [state.next for state in history(graph, inner)] == [
        (),
        ("ask", "beside"),
        ("first",),
        ("__start__",),
    ]
    assert graph.get_state(inner).values == {"log": ["given", "first", "beside"], "x": 7}


def test_so_has_an_entrypoint():
    def double(number):
        return interrupt("?") * number

    graph = chain(StateGraph(Log), node=lambda _: {"x": entrypoint()(double).invoke(2)})
    graph = graph.compile(InMemorySaver())
    inner = namespace_of(graph, {})
    assert graph.get_state(inner).next == ("double",)
    graph.invoke(Command(resume=4), THREAD)
    assert graph.get_state(inner).values == 8


def test_it_cannot_be_edited_and_a_namespace_without_checkpoints_is_refused():
    graph, input = from_a_tool()
    with pytest.raises(ValueError, match="not found"):
        graph.update_state(namespace_of(graph, input), {"x": 1})
    nowhere = {"configurable": {"thread_id": "1", "checkpoint_ns": "tools:1"}}
    for read in (graph.get_state, lambda config: history(graph, config)):
        with pytest.raises(ValueError, match="'tools:1' not found"):
            read(nowhere)


def up(word, **update):
    return Command(graph=Command.PARENT, update={"log": [word], **update}, goto=f"after {word}")


def by_tools(command):
    def hand_over(word: str) -> Command:
        """Hand over."""
        return command(word)

    calls = [
        {"name": "hand_over", "args": {"word": word}, "id": word, "type": "tool_call"}
        for word in "ab"
    ]
    return chain(StateGraph(Log), tools=lambda _: ToolNode([hand_over]).invoke(calls))


def by_sends(command):
    builder = StateGraph(Log).add_node("node", command, input_schema=str)
    return builder.add_conditional_edges(START, lambda _: [Send("node", word) for word in "ab"])


def by_one_node(command):
    return chain(StateGraph(Log), node=lambda _: [command("a"), command("b")])


def parent_of(inner):
    builder = chain(StateGraph(Log), inner=inner.compile())
    return builder.add_node("after a", logs("A")).add_node("after b", logs("B")).compile()


@pytest.mark.parametrize("hand_over", [by_tools, by_sends, by_one_node])
async def test_every_command_for_the_parent_arrives(hand_over):
    graph = parent_of(hand_over(up))
    assert graph.invoke({}) == await graph.ainvoke({}) == {"log": ["a", "b", "A", "B"]}


def test_commands_for_the_parent_that_conflict_are_refused():
    with pytest.raises(InvalidUpdateError, match="'x'"):
        parent_of(by_one_node(lambda word: up(word, x=ord(word)))).invoke({})
