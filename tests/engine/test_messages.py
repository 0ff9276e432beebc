import copy
import random
import sys
from typing import Annotated, TypedDict

import pytest

pytest.importorskip("langgraph")

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    RemoveMessage,
    convert_to_messages,
)
from langgraph.graph.message import add_messages as langgraph_add_messages

from stepwire import START, DeltaChannel, StateGraph
from stepwire.codec import decode, encode
from stepwire.messages import REMOVE_ALL_MESSAGES, add_messages, is_message, with_ids


@pytest.fixture
def without_langchain(monkeypatch):
    monkeypatch.delitem(sys.modules, "langchain_core")


def outcome(reducer, left, right):
    try:
        merged = reducer(copy.deepcopy(left), copy.deepcopy(right))
    except ValueError:
        return ValueError
    return [(type(m), m.content, m.id if len(m.id or "") == 1 else bool(m.id)) for m in merged]


@pytest.mark.parametrize("format", [None, "langchain-openai"])
def test_random_updates_merge_as_in_langgraph(format):
    rng = random.Random(0)
    forms = [
        lambda text, key: text,
        lambda text, key: ("assistant", text),
        lambda text, key: {"role": "system", "content": text, "id": key},
        lambda text, key: HumanMessage(text, id=key),
        lambda text, key: AIMessageChunk(text, id=key),
    ]
    for _ in range(300):
        left, right = (
            [rng.choice(kinds)(str(rng.random()), rng.choice("1234")) for _ in range(3)]
            for kinds in (forms, [*forms, lambda text, key: RemoveMessage(id=key)])
        )
        # With a format LangGraph drops the ids, and for these messages changes nothing else.
        assert outcome(add_messages(format=format), left, right) == outcome(
            langgraph_add_messages, left, right
        )


@pytest.mark.parametrize("role", ["user", "human", "assistant", "ai", "system"])
@pytest.mark.parametrize("content", ["text", "", None, [{"type": "text", "text": "a"}]])
@pytest.mark.parametrize("extra", [{}, {"name": "Ada"}, {"other": 1}])
def test_a_dict_becomes_the_message_that_langchain_makes(role, content, extra):
    given = {"role": role, "content": content, "id": "1", **extra}
    [ours], [theirs] = add_messages([], given), convert_to_messages([given])
    assert (ours, ours.model_fields_set) == (theirs, theirs.model_fields_set)


def test_remove_all_keeps_only_what_follows():
    last = AIMessage("c", id="3")
    assert add_messages(["a"], ["b", RemoveMessage(id=REMOVE_ALL_MESSAGES), last]) == [last]


def test_the_old_history_is_never_edited():
    left = [HumanMessage("a", id=None), HumanMessage("b", id="1")]
    before = copy.deepcopy(left)
    assert all(message.id for message in add_messages(left, AIMessage("c", id="1")))
    assert left == before


def test_a_stored_write_replays_with_the_same_ids():
    update = ["a", ("ai", "b"), {"role": "user", "content": "c"}, AIMessage("d", id=None)]
    stored = encode(with_ids(update))
    assert add_messages([], decode(stored)) == add_messages([], decode(stored))
    assert "id" not in update[2]
    assert update[3].id


def test_plain_messages_are_dicts_with_attributes(without_langchain):
    history = add_messages("hi", [{"role": "assistant", "content": "yes", "id": "1"}])
    first, second = decode(encode(history))
    assert second == {"role": "assistant", "content": "yes", "id": "1"}
    assert (first.content, first.type, second.type, second.tool_calls) == ("hi", "human", "ai", [])
    assert add_messages(history, {"type": "remove", "id": "1"}) == [first]


@pytest.mark.parametrize("bad", [{"content": "a"}, ("robot", "a"), {"role": "remove", "id": "9"}])
def test_a_bad_plain_message_is_refused(without_langchain, bad):
    with pytest.raises(ValueError, match="message"):
        add_messages([], bad)


def test_is_message():
    assert all(map(is_message, [AIMessage("a"), {"role": "user", "content": ""}]))
    assert not any(map(is_message, ["a", {"role": "user"}, {"type": "pdf", "content": ""}]))


def test_messages_in_a_delta_channel_get_ids_and_other_items_are_left():
    class State(TypedDict):
        log: Annotated[list, DeltaChannel(lambda log, writes: sum(writes, log))]

    written = [{"role": "assistant", "content": "Hi"}, "text", {"size": 1}]
    graph = StateGraph(State).add_node("a", lambda _: {"log": written}).add_edge(START, "a")
    message, *others = graph.compile().invoke({"log": []})["log"]
    assert message.pop("id")
    assert [message, *others] == written
