"""The `messages` mode sends no message twice, however it travels between graphs."""

from dataclasses import dataclass, field
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from stepwire import (
    START,
    Command,
    InMemorySaver,
    MessagesState,
    Overwrite,
    StateGraph,
    add_messages,
    interrupt,
)
from tests.engine.chat_models import THREAD, chain, model, streamed

HI = {"messages": [("user", "Hi")]}


class ModelState(BaseModel):
    messages: Annotated[list, add_messages] = []


@dataclass
class DataState:
    messages: Annotated[list, add_messages] = field(default_factory=list)


def history(state):
    return state["messages"] if isinstance(state, dict) else state.messages


@pytest.fixture(params=[MessagesState, ModelState, DataState])
def state(request):
    return request.param


@pytest.fixture(params=[(True, True), (True, False), (False, True), (False, False)], ids=str)
def sent(request):
    """The texts that one call sends, blocking or not, and with subgraphs' events or without."""
    blocking, subgraphs = request.param
    options = {"stream_mode": "messages", "subgraphs": subgraphs, "version": "v2"}

    def texts(graph, input):
        parts = streamed(graph, input, THREAD, blocking=blocking, **options)
        return [text for part in parts if (text := part["data"][0].content)]

    return texts


def speak(state):
    return {"messages": [model("streamed").invoke("x"), AIMessage("whole")]}


def echo(state):
    return {"messages": history(state)}


def ask(state):
    return {"messages": AIMessage(interrupt("Well?"))}


def hand_up(state):
    update = {"messages": [*history(state), AIMessage("handed")]}
    return Command(graph=Command.PARENT, update=update, goto="echo")


def above(subgraph, state):
    builder = StateGraph(state).add_node("sub", subgraph).add_node(echo)
    return builder.add_edge(START, "sub").compile(InMemorySaver())


def test_a_subgraph_hands_its_history_to_its_parent(state, sent):
    graph = above(chain(speak, hand_up, state=state), state)
    assert sent(graph, HI) == ["streamed", "whole", "handed"]


def test_a_subgraph_pauses_and_then_hands_its_history_to_its_parent(state, sent):
    graph = above(chain(speak, ask, hand_up, state=state), state)
    texts = sent(graph, HI) + sent(graph, Command(resume="answer"))
    assert texts == ["streamed", "whole", "answer", "handed"]


@pytest.mark.parametrize("depth", [1, 2])
def test_a_subgraph_pauses_and_then_ends(state, sent, depth):
    inner = chain(speak, ask, state=state)
    if depth == 2:
        inner = chain(("inner", inner), state=state)
    graph = chain(("sub", inner), echo, state=state, checkpointer=InMemorySaver())
    texts = sent(graph, HI) + sent(graph, Command(resume="answer"))
    assert texts == ["streamed", "whole", "answer"]


def test_a_subgraph_pauses_beside_a_node_that_has_spoken(state, sent):
    inner = StateGraph(state).add_node(speak).add_node(ask)
    inner.add_edge(START, "speak").add_edge(START, "ask")
    graph = chain(("sub", inner.compile()), echo, state=state, checkpointer=InMemorySaver())
    texts = sent(graph, HI) + sent(graph, Command(resume="answer"))
    assert sorted(texts) == ["answer", "streamed", "whole"]


@pytest.mark.parametrize(
    "command",
    [
        lambda messages: Command(update={"messages": messages}),
        lambda messages: Command(update=[("messages", messages), ("messages", messages)]),
        lambda messages: Command(update=ModelState(messages=messages)),
        lambda messages: Command(update=DataState(messages)),
        lambda messages: [Command(update={"messages": messages}), {"messages": messages}],
    ],
)
def test_a_command_sends_only_what_is_new(command, sent):
    def update(state):
        return command([*history(state), model("own").invoke("x"), AIMessage("new")])

    graph = chain(speak, update, echo, checkpointer=InMemorySaver())
    assert sent(graph, HI) == ["streamed", "whole", "own", "new"]


def test_an_overwrite_sends_nothing_again(sent):
    def rewrite(state):
        return Command(update={"messages": Overwrite(history(state)[1:])})

    assert sent(chain(speak, rewrite, echo), HI) == ["streamed", "whole"]


def test_the_update_of_a_resume_is_input(state, sent):
    graph = chain(speak, ask, echo, state=state, checkpointer=InMemorySaver())
    sent(graph, HI)
    resume = Command(resume="answer", update={"messages": [AIMessage("edit")]})
    assert sent(graph, resume) == ["answer"]
