import random
import re
from typing import TypedDict

import pytest

from stepwire import END, START, LastValue, NodeBuilder, Pregel, StateGraph, entrypoint
from tests.engine.engines import langgraph


class State(TypedDict):
    x: int


def idle(state):
    return {}


def random_graph(builder_class, rng, depth=0):
    names = list("abcde"[: rng.randint(1, 5)])
    builder = builder_class(State)
    for name in names:
        nested = depth < 2 and rng.random() < 0.15
        builder.add_node(
            name,
            random_graph(builder_class, rng, depth + 1) if nested else idle,
            destinations=(rng.choice([*names, END]),) if rng.random() < 0.1 else None,
        )
    builder.add_edge(START, "a")
    for position, name in enumerate(names):
        later = [*names[position + 1 :], END]
        if rng.random() < 0.7:
            builder.add_edge(name, later[0])
        else:
            ends = [later[0], rng.choice([*names, END])]
            labelled = {f"to {end}": end for end in ends}
            builder.add_conditional_edges(name, idle, rng.choice([ends, labelled]))
        if rng.random() < 0.2:
            builder.add_edge(name, rng.choice(later))
        if position > 1 and rng.random() < 0.2:
            builder.add_edge(rng.sample(names[:position], 2), name)
    return builder.compile(interrupt_before=rng.sample(names, rng.randint(0, 1)))


def outline(drawing):
    nodes = [(node.id, node.name, node.metadata) for node in drawing.nodes.values()]
    return nodes, [tuple(edge) for edge in drawing.edges]


@pytest.mark.parametrize("xray", [False, 1, True])
def test_random_graphs_are_drawn_as_langgraph_draws_them(xray):
    for seed in range(40):
        ours = random_graph(StateGraph, random.Random(seed))
        theirs = random_graph(langgraph().StateGraph, random.Random(seed))
        try:
            expected = outline(theirs.get_graph(xray=xray))
        except TypeError:  # LangGraph can't draw a labelled and an unlabelled edge to one node.
            continue
        assert outline(ours.get_graph(xray=xray)) == expected, seed


def test_a_low_level_graph_is_drawn_from_its_channels():
    graph = Pregel(
        nodes={
            "one": NodeBuilder().subscribe_only("a").do(idle).write_to("b"),
            "two": NodeBuilder().subscribe_only("b").do(idle).write_to("c"),
        },
        channels={key: LastValue(int) for key in "abc"},
        input_channels="a",
        output_channels="c",
    ).get_graph()
    assert [edge[:2] for edge in graph.edges] == [(START, "one"), ("one", "two"), ("two", END)]
    assert (graph.first_node().id, graph.last_node().id) == (START, END)


def test_an_entrypoint_is_one_node():
    assert entrypoint()(idle).get_graph().to_json()["edges"] == [
        {"source": START, "target": "idle"},
        {"source": "idle", "target": END, "conditional": True},
    ]


@pytest.mark.parametrize("name", ["end", 'a"] --> b', "<script>", "a\nb", "`x`", "名前", "%%"])
def test_a_name_stays_text_in_mermaid(name):
    inner = StateGraph(State).add_node(name, idle).add_edge(START, name).compile()
    outer = StateGraph(State).add_node(name, inner).add_conditional_edges(START, idle, {"|": name})
    text = outer.compile().get_graph(xray=True).draw_mermaid(with_styles=False)
    label, key = r'"(?:[\w ]|#\d+;)+"', r"(?!end\b)[0-9A-Za-z_]+"
    statement = (
        rf"{key}\(\[?{label}\]?\)|subgraph {key} \[{label}\]|end|"
        rf"{key} (-->|-\.->)(\|{label}\|)? {key};"
    )
    header, *lines = text.splitlines()
    assert header == "graph TD;"
    assert len(lines) == 7
    assert [line for line in lines if not re.fullmatch(statement, line.strip())] == []


def test_a_deferred_node_is_drawn_after_its_branches():
    def drawn(builder_class):
        builder = builder_class(State).add_node("last", idle, defer=True)
        builder.add_sequence([("a", idle), ("b", idle)]).add_node("c", idle)
        for edge in [(START, "a"), (START, "c"), ("b", "last"), ("c", "last")]:
            builder.add_edge(*edge)
        return outline(builder.compile().get_graph())

    assert drawn(StateGraph) == drawn(langgraph().StateGraph)
