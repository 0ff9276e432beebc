"""A thread whose graph has changed either does all that it waited for, or names what is lost."""

import pytest

from stepwire import (
    END,
    START,
    Command,
    GraphChangedError,
    InMemorySaver,
    RetryPolicy,
    Send,
    StateGraph,
    ToolNode,
    entrypoint,
    interrupt,
)
from tests.engine.programs._kit import THREAD, Log, chain, logs


def shop(link, *, last="ship", defer=False, late=True):
    """`quote` finishes a step before `approve` asks, or in the same one. `link` adds the rest."""
    builder = StateGraph(Log).add_node("approve", lambda _: {"log": [interrupt("ok?")]})
    builder.add_node("quote", logs("quote")).add_node("draft", lambda _: None)
    builder.add_node(last, logs("shipped"), defer=defer)
    builder.add_edge(START, "draft").add_edge("draft", "approve")
    return link(builder.add_edge(START if late else "draft", "quote"), last)


def join(*sources):
    return lambda builder, last: builder.add_edge(list(sources), last)


def edge(builder, last):
    return builder.add_edge("quote", last)


def send(builder, last):
    return builder.add_conditional_edges("quote", lambda _: Send(last, {}))


BOTH = join("quote", "approve")


def at_root(builder, saver):
    return builder.compile(saver)


def in_subgraph(builder, saver):
    return chain(StateGraph(Log), inner=builder.compile()).compile(saver)


def called_and_forgiven(builder, saver):
    graphs = [builder.compile()]
    outer = StateGraph(Log).add_edge(START, "inner")
    outer.add_node(
        "inner",
        lambda _: graphs[0].invoke({}),
        retry_policy=RetryPolicy(retry_on=Exception),
        error_handler=logs("handled"),
    )
    return outer.compile(saver)


def in_forgiving_tool(builder, saver):
    graphs = [builder.compile()]

    def work() -> str:
        """Work."""
        return " ".join(graphs[0].invoke({})["log"])

    def inner(state):
        calls = [{"name": "work", "args": {}, "id": "1", "type": "tool_call"}]
        [message] = ToolNode([work], handle_tool_errors=True).invoke(calls)["messages"]
        return {"log": message.content.split()}

    return chain(StateGraph(Log), inner=inner).compile(saver)


@pytest.fixture(params=[at_root, in_subgraph, called_and_forgiven, in_forgiving_tool])
def deploy(request):
    saver = InMemorySaver()
    return lambda builder: request.param(builder, saver)


@pytest.mark.parametrize(
    ("link", "options"),
    [
        (BOTH, {}),
        (BOTH, {"late": False}),
        (BOTH, {"defer": True}),
        (edge, {"defer": True}),
        (edge, {"late": False}),
        (send, {"late": False}),
    ],
)
def test_what_is_lost_is_named_and_the_thread_kept(deploy, link, options):
    old, new = deploy(shop(link, **options)), deploy(shop(link, last="ship_order", **options))
    old.invoke({}, THREAD)
    with pytest.raises(GraphChangedError, match="'ship'"):
        new.invoke(Command(resume="yes"), THREAD)
    assert [item.value for item in new.get_state(THREAD).interrupts] == ["ok?"]
    assert old.invoke(Command(resume="yes"), THREAD)["log"][-1] == "shipped"


@pytest.mark.parametrize("late", [True, False])
@pytest.mark.parametrize("defers", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("links", [(BOTH, join("approve", "quote")), (BOTH, BOTH)])
def test_a_join_outlives_its_order_and_its_deferring(deploy, links, defers, late):
    old, new = (
        deploy(shop(link, defer=defer, late=late))
        for link, defer in zip(links, defers, strict=True)
    )
    old.invoke({}, THREAD)
    assert sorted(new.invoke(Command(resume="yes"), THREAD)["log"]) == ["quote", "shipped", "yes"]


@pytest.mark.parametrize("defer", [False, True])
def test_a_full_join_outlives_its_order(defer):
    saver = InMemorySaver()
    old = shop(BOTH, defer=defer).compile(saver, interrupt_before=["ship"])
    for input in ({}, Command(resume="yes")):
        old.invoke(input, THREAD)
    new = shop(join("approve", "quote"), defer=True).compile(saver)
    assert new.invoke(None, THREAD)["log"] == ["quote", "yes", "shipped"]
    assert new.invoke(None, THREAD)["log"] == ["quote", "yes", "shipped"]


def test_a_node_that_is_no_longer_deferred_still_runs():
    saver = InMemorySaver()
    shop(edge, defer=True).compile(saver).invoke({}, THREAD)
    assert "shipped" in shop(edge).compile(saver).invoke(Command(resume="yes"), THREAD)["log"]


def test_a_join_with_other_sources_is_lost():
    saver = InMemorySaver()
    shop(BOTH).compile(saver).invoke({}, THREAD)
    new = shop(join("quote", "approve", "draft")).compile(saver)
    with pytest.raises(GraphChangedError, match=r"'ship' after \['approve', 'quote'\]"):
        new.invoke(Command(resume="yes"), THREAD)


@pytest.fixture
def renamed():
    saver = InMemorySaver()
    shop(BOTH).compile(saver).invoke({}, THREAD)
    return shop(BOTH, last="ship_order").compile(saver)


def test_new_input_gives_up_a_lost_join(renamed):
    renamed.invoke({}, THREAD)
    assert renamed.invoke(Command(resume="yes"), THREAD)["log"][-1] == "shipped"


def test_an_edit_gives_it_up_only_as_the_sources_that_had_arrived(renamed):
    renamed.update_state(THREAD, {"x": 1}, "draft")
    with pytest.raises(GraphChangedError):
        renamed.invoke(None, THREAD)
    renamed.bulk_update_state(THREAD, [[(None, "quote"), (None, "draft")]])
    assert renamed.invoke(Command(resume="yes"), THREAD)["log"][-1] == "shipped"


@pytest.mark.parametrize(("link", "defer"), [(BOTH, False), (BOTH, True), (edge, True)])
def test_an_edit_in_place_of_the_answer_does_not_skip_what_is_lost(link, defer):
    saver = InMemorySaver()
    old, new = (shop(link, last=last, defer=defer).compile(saver) for last in ("ship", "send"))
    old.invoke({}, THREAD)
    new.update_state(THREAD, {"log": ["yes"]}, "approve")
    with pytest.raises(GraphChangedError, match="'ship'"):
        new.invoke(None, THREAD)


def test_a_join_that_an_ended_run_left_unmet_is_no_loss():
    def build(last):
        builder = StateGraph(Log).add_node("a", logs("a")).add_node("b", logs("b"))
        builder.add_node(last, logs(last)).add_edge(START, "a").add_edge(["a", "b"], last)
        return builder.compile(saver)

    saver = InMemorySaver()
    build("ship").invoke({}, THREAD)
    assert build("send").invoke(Command(goto="send"), THREAD)["log"] == ["a", "send"]


def test_ending_the_thread_gives_it_up(renamed):
    renamed.update_state(THREAD, None, END)
    assert renamed.invoke(Command(goto="ship_order"), THREAD)["log"][-1] == "shipped"


def test_a_renamed_entrypoint_is_lost():
    saver = InMemorySaver()

    def old(_):
        return interrupt("ok?")

    entrypoint(saver)(old).invoke(1, THREAD)
    with pytest.raises(GraphChangedError, match="'old'"):
        entrypoint(saver)(lambda _: None).invoke(None, THREAD)


def test_a_stored_write_to_a_key_that_is_gone_is_dropped():
    class Wider(Log):
        gone: int

    def build(schema):
        builder = StateGraph(schema).add_node("ask", lambda _: {"log": [interrupt("?")]})
        builder.add_node("write", lambda _: {"gone": 1, "x": 2})
        return builder.add_edge(START, "ask").add_edge(START, "write").compile(saver)

    saver = InMemorySaver()
    build(Wider).invoke({}, THREAD)
    assert build(Log).invoke(Command(resume="yes"), THREAD) == {"log": ["yes"], "x": 2}


def test_a_subgraph_that_has_become_a_plain_function_is_lost():
    saver, inner = InMemorySaver(), shop(BOTH).compile()
    chain(StateGraph(Log), inner=inner).compile(saver).invoke({}, THREAD)
    with pytest.raises(GraphChangedError, match="'inner'"):
        chain(StateGraph(Log), inner=logs("x")).compile(saver).invoke(Command(resume="y"), THREAD)
    calling = chain(StateGraph(Log), inner=lambda state: inner.invoke(state))  # noqa: PLW0108
    assert calling.compile(saver).invoke(Command(resume="y"), THREAD)["log"][-1] == "shipped"
