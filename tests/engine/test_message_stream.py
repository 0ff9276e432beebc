"""The `messages` mode and callbacks, with LangChain's models."""

import asyncio
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest

import stepwire
from stepwire import InMemorySaver, Listener, RetryPolicy, TimeoutPolicy, message_to_wire
from tests.engine.chat_models import THREAD, both_engines, chain, model, openai_model, streamed
from tests.support.mock_llm import MockLLM, Reply

pytest.importorskip("langchain_core")
from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

HI = {"messages": "Hi"}
SHARED_KEYS = ("langgraph_node", "langgraph_step", "langgraph_path", "tags", "thread_id", "own")


def everything(engine):
    @engine.task
    def call_in_task():
        return model("in task").invoke("x")

    @engine.task
    def whole_from_task():
        return AIMessage("from task")

    def first(state):
        reply = model("a b", tags=["tagged"]).invoke("x")
        as_dict = {"role": "assistant", "content": "dict"}
        return {"messages": [reply, AIMessage("whole"), state["messages"][0], as_dict]}

    def second(state, config):
        call_in_task().result()
        whole_from_task().result()
        list(model("by stream").stream("x"))
        with ThreadPoolExecutor() as pool:
            pool.submit(model("own thread").invoke, "x", config).result()
        silent = model("not streamed").with_config(tags=["nostream"])
        return {"messages": [silent.invoke("x"), model("d s", disable_streaming=True).invoke("x")]}

    def inner(state):
        return {"messages": [model("in sub").invoke("x"), AIMessage("sub whole")]}

    def caller(state, config):
        return engine.Command(update=chain(inner, engine=engine).invoke(state, config))

    runnable = (lambda _: "x") | model("as runnable") | (lambda reply: {"messages": reply})
    builder = engine.StateGraph(engine.MessagesState).set_entry_point("first")
    builder.add_sequence(
        [first, second, ("sub", chain(inner, engine=engine)), caller, ("runnable", runnable)]
    )
    router = RunnableLambda(lambda _: model("routing").invoke("x") and engine.END, name="router")
    return builder.add_conditional_edges("runnable", router).compile(engine.InMemorySaver())


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("subgraphs", [True, False])
def test_the_mode_is_langgraphs(blocking, subgraphs):
    def program(engine):
        config = {**THREAD, "tags": ["run"], "metadata": {"own": 1}}
        options = {"stream_mode": "messages", "subgraphs": subgraphs, "version": "v2"}
        return [
            (len(part["ns"]), message.type, message.content, [metadata.get(k) for k in SHARED_KEYS])
            for part in streamed(everything(engine), HI, config, blocking=blocking, **options)
            for message, metadata in [part["data"]]
        ]

    assert len(both_engines(program)) > 20


async def test_a_real_client_streams_live_under_one_id_and_one_metadata():
    with MockLLM() as llm:
        client = openai_model(llm)

        async def agent(state):
            return {"messages": await client.ainvoke(state["messages"])}

        llm.script(Reply("Let me see", calls=[("look", {"for": "it"})]))
        gate, graph = llm.hold(after=1), chain(agent, checkpointer=InMemorySaver())
        events = {"messages": [], "updates": [], "values": []}
        async for mode, data in graph.astream(HI, THREAD, stream_mode=list(events)):
            events[mode].append(data)
            if mode == "messages" and data[0].content:
                gate.open()
        await client.root_async_client.close()
    chunks = [message_to_wire(chunk) for chunk, _ in events["messages"]]
    assert "".join(chunk["content"] for chunk in chunks) == "Let me see"
    fragments = [part["args"] for chunk in chunks for part in chunk["tool_call_chunks"]]
    assert "".join(fragments) == '{"for": "it"}'
    assert len({id(metadata) for _, metadata in events["messages"]}) == 1
    assert {chunk["id"] for chunk in chunks} == {events["updates"][0]["agent"]["messages"].id}
    assert chunks[0]["id"] == events["values"][-1]["messages"][-1].id
    assert chunks[0]["id"] == graph.get_state(THREAD).values["messages"][-1].id


def test_a_reply_keeps_its_first_id_when_its_provider_names_it_late():
    class Late(type(model(""))):
        def _stream(self, *args, **kwargs):
            for text, chunk_id in (("a", None), ("b", "late")):
                yield ChatGenerationChunk(message=AIMessageChunk(text, id=chunk_id))

    graph = chain(("agent", lambda _: {"messages": Late(messages=iter([])).invoke("x")}))
    *chunks, (_, update) = streamed(graph, HI, stream_mode=["messages", "updates"])
    assert {chunk.id for _, (chunk, _) in chunks} == {update["agent"]["messages"].id}


def test_a_model_is_not_made_to_stream_unless_the_mode_is_asked_for():
    with MockLLM() as llm:
        client = openai_model(llm)
        graph = chain(("agent", lambda state: {"messages": client.invoke(state["messages"])}))
        graph.invoke(HI)
        streamed(chain(("sub", graph)), HI, stream_mode="messages")
        streamed(graph, HI, stream_mode="messages")
    assert [request["stream"] for request in llm.requests] == [False, False, True]


def test_a_message_appended_in_place_and_returned_is_sent():
    def agent(state):
        state["messages"].append(AIMessage("new"))
        return state

    assert [m.content for m, _ in streamed(chain(agent), HI, stream_mode="messages")] == ["new"]


async def test_a_host_hears_parallel_nodes_each_under_its_own_name():
    class State(TypedDict):
        replies: Annotated[list, operator.add]

    builder = stepwire.StateGraph(State)
    for name in "ab":

        async def node(state, name=name):
            return {"replies": [await model(f"{name} {name}").ainvoke("x")]}

        builder.add_node(name, node).add_edge(stepwire.START, name)
    heard = []
    listener = Listener(frozenset({"messages"}), put=lambda _, __, data: heard.append(data))
    await builder.compile().arun({"replies": []}, {}, listener)
    pairs = sorted((m.content, at["langgraph_node"]) for m, at in heard if m.content != " ")
    assert pairs == [("a", "a"), ("a", "a"), ("b", "b"), ("b", "b")]


def test_tokens_are_progress_for_an_idle_timeout_though_nobody_listens():
    def agent(state):
        attempt = stepwire.pregel.task_attempt.CURRENT.get()
        before = attempt.progress_at
        model("a b").invoke("x")
        return {"messages": str(attempt.progress_at > before)}

    builder = stepwire.StateGraph(stepwire.MessagesState).set_entry_point("agent")
    graph = builder.add_node(agent, timeout=TimeoutPolicy(idle_timeout=60)).compile()
    assert graph.invoke(HI)["messages"][-1].content == "True"


def tree(run):
    return (run.name, bool(run.error), *map(tree, run.child_runs))


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("mode", ["values", "messages"])
def test_a_tracer_sees_the_tree_that_it_sees_on_langgraph(blocking, mode):
    def program(engine):
        @tool
        def look(what: str):
            """Look."""
            return model("seen").invoke(what).content

        @engine.task
        def step():
            return model("in task").invoke("x")

        def inner(state):
            return {"messages": step().result()}

        def ask(state):
            call = {"name": "look", "args": {"what": "x"}, "id": "1"}
            return {"messages": AIMessage("", tool_calls=[call])}

        sub = chain(inner, engine=engine, name="Sub")
        graph = chain(("sub", sub), ask, ("tools", engine.ToolNode([look])), engine=engine)
        tracer = RunCollectorCallbackHandler()
        config = {"callbacks": [tracer], "run_name": "Root", "run_id": uuid4()}
        streamed(graph, HI, dict(config), blocking=blocking, stream_mode=mode, subgraphs=True)
        [root] = tracer.traced_runs
        assert root.id == config["run_id"]
        return tree(root)

    assert both_engines(program)[4][2] == ("look", False, ("GenericFakeChatModel", False))


def test_each_attempt_is_traced_and_a_failure_ends_the_trace():
    def flaky(state):
        raise ConnectionError

    builder = stepwire.StateGraph(stepwire.MessagesState).set_entry_point("flaky")
    builder.add_node(
        flaky, retry_policy=RetryPolicy(initial_interval=0, max_attempts=2, jitter=False)
    )
    tracer = RunCollectorCallbackHandler()
    with pytest.raises(ConnectionError):
        builder.compile(name="G").invoke(HI, {"callbacks": [tracer]})
    assert tree(tracer.traced_runs[0]) == ("G", True, ("flaky", True), ("flaky", True))


def test_a_graph_inside_a_runnable_joins_its_trace():
    graph = chain(("agent", lambda _: {"messages": model("a").invoke("x")}), name="G")
    tracer = RunCollectorCallbackHandler()
    RunnableLambda(lambda _: graph.invoke(HI), name="outer").invoke(1, {"callbacks": [tracer]})
    inner = ("G", False, ("agent", False, ("GenericFakeChatModel", False)))
    assert tree(tracer.traced_runs[0]) == ("outer", False, inner)


def test_the_config_reaches_a_runnable_that_is_given_none():
    seen = {}

    class Spy(BaseCallbackHandler):
        def on_chat_model_start(self, *_, tags, metadata, **__):
            seen.update(tags=tags, own=metadata["own"], leaked="secret" in metadata)

    def agent(state):
        seen["secret"] = RunnableLambda(lambda _, config: config["configurable"]["secret"]).invoke(
            1
        )
        model("a").invoke([HumanMessage("x")])

    config = {"callbacks": [Spy()], "tags": ["t"], "metadata": {"own": 1}, "secret": "s"}
    chain(agent).invoke(HI, config)
    assert seen == {"tags": ["t"], "own": 1, "leaked": False, "secret": "s"}


async def test_async_callbacks_run_on_the_callers_loop_and_hear_of_a_cancellation():
    loops, errors, started = set(), [], asyncio.Event()

    class Spy(AsyncCallbackHandler):
        async def on_chain_error(self, error, **_):
            loops.add(asyncio.get_running_loop())
            errors.append(type(error))

    async def waits(state):
        started.set()
        await asyncio.Event().wait()

    run = asyncio.create_task(chain(waits).ainvoke(HI, {"callbacks": [Spy()]}))
    await started.wait()
    run.cancel()
    await asyncio.wait([run])
    assert errors == [asyncio.CancelledError] * 2
    assert loops == {asyncio.get_running_loop()}
