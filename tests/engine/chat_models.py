"""What the tests of models and tools share."""

import asyncio
from importlib import import_module
from types import SimpleNamespace

import pytest

import stepwire
from tests.engine.engines import langgraph

THREAD = {"configurable": {"thread_id": "1"}}


def both_engines(program, *args):
    """What a program gives on Stepwire, which must be what it gives on LangGraph."""
    theirs = SimpleNamespace(**vars(langgraph()) | vars(import_module("langgraph.prebuilt")))
    result = program(stepwire, *args)
    assert result == program(theirs, *args)
    return result


def chain(*nodes, engine=stepwire, state=None, **options):
    """A graph of nodes in a row, each a function or `(name, function)`."""
    builder = engine.StateGraph(state or engine.MessagesState).add_sequence(nodes)
    return builder.set_entry_point(next(iter(builder.nodes))).compile(**options)


def streamed(graph, input, config=None, *, blocking=True, **options):
    if blocking:
        return list(graph.stream(input, config, **options))

    async def read():
        return [event async for event in graph.astream(input, config, **options)]

    return asyncio.run(read())


def model(text, **options):
    """A LangChain chat model that streams one reply, word by word."""
    fakes = pytest.importorskip("langchain_core.language_models.fake_chat_models")
    return fakes.GenericFakeChatModel(messages=iter([text]), **options)


def openai_model(llm):
    chat = pytest.importorskip("langchain_openai").ChatOpenAI
    return chat(model="mock", base_url=llm.url, api_key="unused", max_retries=0)
