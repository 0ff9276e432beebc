"""A drain stops only where a resume can go on from."""

import pytest

from stepwire import START, GraphDrained, InMemorySaver, RunControl, StateGraph

THREAD = {"configurable": {"thread_id": "1"}}


def test_a_subgraph_that_stores_nothing_runs_to_its_end():
    control, ran = RunControl(), []
    inner = StateGraph(dict).add_edge(START, "pay")
    inner.add_sequence(
        [("pay", ran.append), ("drain", lambda _: control.request_drain()), ("end", dict.copy)]
    )
    outer = StateGraph(dict).add_edge(START, "inner")
    outer.add_sequence([("inner", inner.compile(checkpointer=False)), ("last", dict.copy)])
    graph = outer.compile(InMemorySaver())
    with pytest.raises(GraphDrained):
        graph.invoke({}, THREAD, control=control)
    assert graph.get_state(THREAD).next == ("last",)
    graph.invoke(None, THREAD)
    assert len(ran) == 1
