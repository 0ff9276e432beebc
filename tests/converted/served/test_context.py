"""Nodes get the context that LangGraph's server would give them."""

import pytest


def seen(server, graph, **fields):
    body = {"assistant_id": graph, "input": {}, **fields}
    return server.post("/langgraph/runs/wait", body)["log"]


def test_a_run_without_a_context_gets_the_schemas_defaults(server):
    assert server.run("with_defaults", {})["output"] == {"log": ["default", None]}


@pytest.mark.parametrize("graph", ["with_defaults", "native_with_defaults"])
def test_context_and_configurable_stand_for_each_other(server, graph):
    given = {"model": "large", "foreign": 1}
    assert seen(server, graph) == ["default", None]
    assert seen(server, graph, context=given) == ["large", "large"]
    assert seen(server, graph, config={"configurable": given}) == ["large", "large"]
    both = {"context": given, "config": {"configurable": {"model": "small"}}}
    assert seen(server, graph, **both) == ["large", "small"]


def test_a_typed_dict_may_lack_keys_or_have_one_that_the_server_supplies(server):
    assert seen(server, "with_typed_dict") == [None, None]
    for context in ({"model": "large"}, {"model": "large", "thread_id": "mine"}):
        assert seen(server, "with_typed_dict", context=context) == [context, "large"]
    body = {"assistant_id": "with_typed_dict", "input": {}, "context": {"model": []}}
    assert server.http.post("/langgraph/runs/wait", json=body).status_code == 422
