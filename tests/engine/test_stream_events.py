import asyncio
import sys
from typing import Any, TypedDict

import pytest

from stepwire import RetryPolicy, StateGraph, stream_message
from tests.engine.chat_models import THREAD, both_engines, chain, model, openai_model
from tests.support.mock_llm import MockLLM, Reply

pytestmark = pytest.mark.filterwarnings("ignore:.*stream_events.*deprecated")

HI = {"messages": "Hi"}


class State(TypedDict):
    x: Any


def start(graph, input=HI):
    return graph.stream_events(input, THREAD, version="v3")


def conversation(engine):
    library = pytest.importorskip("langchain_core.messages")

    def first(state):
        others = [library.AIMessage("whole"), library.ToolMessage("t", tool_call_id="1")]
        return {"messages": [model("a b").invoke("x"), *others]}

    def inner(state):
        return {"messages": model("in sub").invoke("x")}

    def ask(state):
        engine.interrupt("go on?")

    sub = chain(inner, engine=engine)
    return chain(first, ("sub", sub), ask, engine=engine, checkpointer=engine.InMemorySaver())


def texts(values):
    return [message.text for message in values["messages"]]


def test_interleaved_projections_are_langgraphs():
    def program(engine):
        run, seen = start(conversation(engine)), []
        for name, item in run.interleave("values", "messages", "subgraphs", "lifecycle"):
            if name == "messages":
                seen.append((item.node, item.namespace, list(item.text), item.output.text))
                assert item.message_id == item.output.id
            elif name == "subgraphs":
                seen.append((item.graph_name, [str(reply.text) for reply in item.messages]))
                seen.append((item.status, len(item.path), texts(item.output)))
            else:
                seen.append(texts(item) if name == "values" else item["event"])
        return seen, texts(run.output), run.interrupted, [item.value for item in run.interrupts]

    assert both_engines(program)[2:] == (True, ["go on?"])


def test_raw_events_are_langgraphs():
    def program(engine):
        events, seen = list(start(conversation(engine))), {}
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        for event in events:
            params, data = event["params"], event["params"]["data"]
            if event["method"] == "values":
                data = texts(data), len(params["interrupts"])
            elif event["method"] == "messages":
                data = {**data[0], "id": None} if isinstance(data[0], dict) else data[0].text
            else:
                data = list(data), data["event"]
            seen.setdefault(event["method"], []).append((len(params["namespace"]), data))
        return seen

    assert len(both_engines(program)["messages"]) > 10


def test_tool_calls_stream_as_on_langgraph():
    def program(engine):
        with MockLLM() as llm:
            llm.script(Reply("On it", calls=[("f", {"a": 1}), ("g", {})]))
            client = openai_model(llm)
            graph = chain(("agent", lambda _: {"messages": client.invoke("x")}), engine=engine)
            [reply] = start(graph).messages
        return list(reply.tool_calls), reply.tool_calls.get(), reply.output.tool_calls

    assert both_engines(program)[1][0]["args"] == {"a": 1}


@pytest.mark.parametrize("ending", ["completed", "interrupted", "failed"])
def test_nested_subgraphs_end_as_on_langgraph(ending):
    def program(engine):
        def leaf(state):
            if ending == "failed":
                raise ValueError("bad")
            return {"x": 2 if ending == "completed" else engine.interrupt("?")}

        graph = leaf
        for saver in (None, None, engine.InMemorySaver()):
            graph = chain(("n", graph), engine=engine, state=State, checkpointer=saver)
        seen = []
        try:
            for child in start(graph, {"x": 1}).subgraphs:
                for inner in child.subgraphs:
                    seen += [len(inner.path), list(inner.values), inner.output, inner.status]
                seen += [child.status, child.output, len(child.interrupts)]
        except Exception as error:
            seen += [repr(error), inner.status, inner.error]
        return seen

    assert ending in both_engines(program)


def test_it_runs_only_as_far_as_it_is_read():
    ran = []
    graph = chain(
        *[(name, lambda _, name=name: ran.append(name) or {"x": name}) for name in "abc"],
        state=State,
    )
    with start(graph, {"x": 0}) as run:
        assert not ran
        values = iter(run.values)
        assert [next(values), next(values)] == [{"x": 0}, {"x": "a"}]
        with pytest.raises(RuntimeError, match="already has a subscriber"):
            iter(run.values)
    assert (ran, run.output) == (["a"], {"x": "a"})


def test_a_failure_is_raised_by_every_projection():
    def pieces():
        yield "a"
        raise ValueError("bad")

    run = start(chain(("agent", lambda _: stream_message(pieces()))))
    reply = next(iter(run.messages))
    for read in (reply.text.get, lambda: run.output, lambda: list(run.values)):
        with pytest.raises(ValueError, match="bad"):
            read()


def test_a_retried_reply_ends_with_its_step():
    failures = [ConnectionError()]

    def pieces():
        yield "a"
        if failures:
            raise failures.pop()
        yield "b"

    retry = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(State).set_entry_point("agent")
    builder.add_node("agent", lambda _: {"x": stream_message(pieces())}, retry_policy=retry)
    assert [str(reply.text) for reply in start(builder.compile(), {"x": 0}).messages] == ["a", "ab"]


async def test_async_readers_share_one_live_run(monkeypatch):
    monkeypatch.delitem(sys.modules, "langchain_core", raising=False)
    heard = asyncio.Event()

    async def pieces():
        yield "a"
        await heard.wait()
        yield {"tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}]}

    async def agent(state):
        return {"messages": await stream_message(pieces())}

    async def read_messages():
        async for reply in run.messages:
            async for _ in reply.text:
                heard.set()
        return await reply.text, await reply.tool_calls, await reply.output

    async def read_values():
        return [len(values["messages"]) async for values in run.values]

    async with await chain(agent).astream_events(HI, version="v3") as run:
        (text, calls, message), sizes = await asyncio.gather(read_messages(), read_values())
        assert (text, sizes, await run.interrupted()) == ("a", [1, 2], False)
        assert message == (await run.output())["messages"][-1]
        assert calls == message.tool_calls


@pytest.mark.parametrize("how", ["abort", "cancel"])
async def test_ending_an_async_run_stops_its_node(how):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def waits(state):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            stopped.set()

    run = await chain(waits).astream_events(HI, version="v3")
    reader = asyncio.create_task(run.output())
    await started.wait()
    if how == "abort":
        await run.abort()
    else:
        reader.cancel()
    await asyncio.wait([reader])
    assert stopped.is_set()
    assert reader.cancelled() == (how == "cancel")


@pytest.mark.parametrize("method", ["stream_events", "astream_events"])
def test_what_is_refused(method):
    call = getattr(chain(("n", lambda _: None)), method)
    for version in ("v1", "v2") if method == "stream_events" else ("v1",):
        with pytest.raises(NotImplementedError, match='stream_mode="messages"'):
            call(HI, version=version)
    for option in ({"stream_mode": "values"}, {"subgraphs": True}):
        with pytest.raises(TypeError, match=next(iter(option))):
            call(HI, version="v3", **option)
