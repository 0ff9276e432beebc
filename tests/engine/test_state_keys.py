"""Aliases, and the value that a key with a reducer starts from."""

import itertools
import operator
from dataclasses import dataclass, field
from typing import Annotated

import pydantic
import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, Field
from typing_extensions import TypedDict

from stepwire import START, Command, DeltaChannel, InMemorySaver, StateGraph, add_messages

THREAD = {"configurable": {"thread_id": "1"}}


def graph_of(schema, node, **settings):
    builder = StateGraph(schema).add_node("a", node).add_edge(START, "a")
    return builder.compile(InMemorySaver(), **settings)


class Visit(BaseModel):
    guest: str = Field(alias="guestName")


class Choices(BaseModel):
    guest: str = Field(validation_alias=AliasChoices(AliasPath("a", 0), "guestName", "who"))


@pydantic.dataclasses.dataclass
class Checked:
    guest: str = Field(alias="guestName")


class Typed(TypedDict):
    guest: Annotated[str, Field(alias="guestName")]


@pydantic.with_config(alias_generator=str.upper)
class Shouted(TypedDict):
    guest: str


@pytest.mark.parametrize("schema", [Visit, Choices, Checked, Typed, Shouted])
def test_input_is_taken_by_its_published_name_or_its_key(schema):
    graph = graph_of(schema, lambda state: None)
    [published] = graph.get_input_jsonschema()["properties"]
    for name in (published, "guest"):
        assert graph.invoke({name: name}, THREAD) == {"guest": name}
    first = list(graph.get_state_history(THREAD))[-1]
    assert graph.invoke(None, first.config) == {"guest": published}


class Wallet(BaseModel):
    credits: Annotated[int, operator.add] = 100


@dataclass
class Purse:
    credits: Annotated[int, operator.add] = field(default_factory=lambda: 100)


class Batched(BaseModel):
    credits: Annotated[int, DeltaChannel(lambda old, writes: old + sum(writes))] = 100


def spend(state):
    return {"credits": -10}


@pytest.mark.parametrize("schema", [Wallet, Purse, Batched])
async def test_a_reducer_starts_from_the_default_unless_the_input_gives_the_key(schema):
    graph = graph_of(schema, spend)
    assert [graph.invoke(input, THREAD)["credits"] for input in ({}, {}, {"credits": 5})] == [
        90,
        80,
        75,
    ]
    assert await graph_of(schema, spend).ainvoke({"credits": 50}, THREAD) == {"credits": 40}


def test_a_subgraph_starts_from_its_own_default():
    class Outer(TypedDict):
        credits: int

    inner = StateGraph(Wallet).add_node(spend).add_edge(START, "spend").compile()
    assert graph_of(Outer, inner).invoke({}, THREAD) == {"credits": 90}
    assert graph_of(Outer, inner).invoke({"credits": 50}, THREAD) == {"credits": 40}


def test_a_factory_is_called_once_for_a_thread():
    numbers = itertools.count()

    class Numbered(BaseModel):
        seen: Annotated[list, operator.add] = Field(default_factory=lambda: [next(numbers)])

    graph = graph_of(Numbered, lambda state: {"seen": state.seen}, interrupt_before=["a"])
    assert graph.invoke({}, THREAD) == graph.get_state(THREAD).values == {"seen": [0]}
    assert graph.invoke(None, THREAD) == {"seen": [0, 0]}


@pytest.mark.parametrize("schema", [Wallet, Batched])
@pytest.mark.parametrize(("input", "left"), [({}, 90), ({"credits": 0}, -10)])
def test_a_thread_from_before_the_default_keeps_what_it_stored(schema, input, left):
    class Earlier(TypedDict):
        credits: Annotated[int, operator.add]

    earlier = graph_of(Earlier, spend, interrupt_before=["a"])
    earlier.invoke(input, THREAD)
    graph = graph_of(schema, spend).copy({"checkpointer": earlier.checkpointer})
    assert graph.invoke(None, THREAD) == {"credits": left}


def test_a_command_that_starts_a_thread_updates_the_default():
    assert graph_of(Wallet, spend).invoke(Command(update={"credits": 1}), THREAD) == {"credits": 91}


def test_an_edit_that_starts_a_thread_is_its_input():
    graph = graph_of(Wallet, spend)
    graph.update_state(THREAD, {"credits": 50})
    assert graph.invoke(None, THREAD) == {"credits": 40}


def test_default_messages_get_ids_and_an_empty_default_keeps_the_type():
    class Chat(BaseModel):
        messages: Annotated[list, add_messages] = [("system", "Be brief")]
        log: Annotated[list, operator.add] = ()

    state = graph_of(Chat, lambda state: {"log": [state.messages[0].id]}).invoke({}, THREAD)
    assert state["log"] == [state["messages"][0].id] != [None]


@pytest.mark.parametrize(
    ("annotation", "writes", "result"),
    [
        (Annotated[list | None, lambda old, tag: [*(old or []), tag]], "ab", ["a", "b"]),
        (Annotated[list | None, lambda old, tag: [*old, tag]], "ab", ["a", "b"]),
        (Annotated[list | None, operator.add], [None, [1], [2]], [1, 2]),
        (Annotated[list, operator.add] | None, [[1], [2]], [1, 2]),
        (Annotated[int | None, min], [5, 7], 5),
        (Annotated[int | str | None, lambda old, new: (old or 0) + len(new)], ["ab", "c"], 3),
        (Annotated[list | None, add_messages], [[]], []),
    ],
)
def test_every_write_to_an_optional_key_is_reduced(annotation, writes, result):
    graph = graph_of(TypedDict("State", {"key": annotation}), lambda state: None)
    assert [graph.invoke({"key": write}, THREAD) for write in writes][-1] == {"key": result}
