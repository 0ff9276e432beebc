"""Wiring that is hardly meant is logged once, and wiring that is meant never."""

import operator
from typing import Annotated, TypedDict

import pytest

from stepwire import END, START, Command, RemainingSteps, Send, StateGraph


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    count: Annotated[int, lambda total, more: total + more]
    value: int
    remaining_steps: RemainingSteps


class Private(State):
    notes: str


def wired(edges, defer="", schema=State, **nodes):
    """Edges are written as "^a a>b a+b>c", where ^ is START."""
    builder = StateGraph(schema)
    for name in sorted({letter for letter in edges if letter.isalpha()} | nodes.keys()):
        node = nodes.get(name, lambda state, name=name: {"log": [name]})
        builder.add_node(name, node, defer=name in defer)
    for edge in edges.replace("^", f"{START}>").split():
        source, end = edge.split(">")
        builder.add_edge(source.split("+") if "+" in source else source, end)
    return builder


INNER = wired("^x", schema=Private, x=lambda state: {"log": ["x"], "notes": "n"}).compile()
FRESH = StateGraph(State, input_schema=TypedDict("In", {"value": int}))
FRESH = FRESH.add_node("x", lambda state: {"log": ["a"]}).add_edge(START, "x").compile()

MISTAKES = [
    (wired("^a", a=lambda s: {"valeu": 1}), "node 'a' updates 'valeu'", "Write 'value'"),
    (wired("^a", a=lambda s: [Command(update={"%s\n": 1})]), r"updates '%s\n'", "add the key"),
    (wired("^a", a=lambda s: {"valeu": INNER.invoke({})}), "updates 'valeu'", "Write 'value'"),
    (wired("^a ^b b>c a>j c>j j>k"), "node 'j' runs more", "add_edge(['a', 'c'], 'j')"),
    (wired("^a ^b a+b>c a>j c>j"), "node 'j' runs more", "defer=True"),
    (
        wired("^a a>b", a=lambda s: Command(goto="c"), c=lambda s: None),
        "node 'a' goes to ['c']",
        "Remove",
    ),
    (wired("^a a>b", a=lambda s: Command(goto=END)), "edges to ['b']", "Remove"),
    (wired("^a a>s", s=INNER), "node 's' returns all of its subgraph's 'log'", "input_schema"),
    (wired("^a a>s", s=lambda s: INNER.invoke({**s})), "node 's' returns all", "only what is new"),
    (wired("^a a>s", a=lambda s: {"count": 1}, s=INNER), "subgraph's 'count'", "input_schema"),
    (wired("^a a+b>j"), "node 'j' was still waiting for ['b']", "defer=True"),
    (wired("^a a+b>j", defer="j"), "node 'j' was still waiting for ['b']", "an edge from each"),
]
MEANT = [
    wired("^a", a=lambda state: state),
    wired("^s", s=INNER),
    wired("^a", a=lambda state: INNER.invoke({})),
    wired("^a a>s", s=FRESH),
    wired("^a a>s", a=lambda s: Command(update={"log": ["a"]}, goto="s"), s=lambda s: None),
    wired("^a", a=lambda s: Command(update={"log": ["x"]}, goto=Send("s", {})), s=INNER),
    wired("^a a>b", a=lambda s: Command(goto=[Send("c", {})]), c=lambda s: None),
    wired("^a ^b a>j b>j"),
    wired("^a ^b b>c a+c>j"),
    wired("^a ^b b>c a>j c>j", defer="j"),
    wired("^a ^b a+b>j a+c>j"),
    wired("a>j b>c c>j").add_conditional_edges(START, lambda s: "a", ["a", "b"]),
]


@pytest.mark.parametrize(("builder", "finding", "fix"), MISTAKES)
async def test_a_mistake_is_logged_once_with_its_fix(builder, finding, fix, caplog):
    graph = builder.compile()
    assert graph.invoke({}) == await graph.ainvoke({})
    [line] = caplog.messages
    assert finding in line and fix in line and "\n" not in line


@pytest.mark.parametrize("builder", MEANT)
def test_a_correct_graph_logs_nothing(builder, caplog):
    builder.compile().invoke({})
    assert caplog.messages == []


def test_neither_a_loop_nor_a_pause_before_a_join_is_a_mistake(caplog):
    wired("^a a>b a>c b>a").compile()
    wired("^a ^b b>c a+c>j").compile(interrupt_before=["c"]).invoke({})
    assert caplog.messages == []
