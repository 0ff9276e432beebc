"""Real tracers export the same trees, with the same levels, as they do on LangGraph."""

import asyncio
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import uuid4

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer
from langchain_core.tracers.context import collect_runs
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langsmith import Client, traceable
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import stepwire
from tests.engine.chat_models import THREAD, chain, model, streamed
from tests.engine.engines import langgraph
from tests.support.trace_collector import TraceCollector

HI = {"messages": [("user", "Hi")]}


@contextmanager
def langfuse(url):
    key = f"pk-{uuid4()}"
    client = pytest.importorskip("langfuse").Langfuse(
        public_key=key, secret_key="unused", base_url=url, tracer_provider=TracerProvider()
    )
    yield [pytest.importorskip("langfuse.langchain").CallbackHandler(public_key=key)]
    client.flush()


@contextmanager
def openinference(url):
    hook = pytest.importorskip("openinference.instrumentation.langchain").LangChainInstrumentor()
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    hook.instrument(tracer_provider=provider)
    try:
        yield []
    finally:
        hook.uninstrument()
        provider.shutdown()


@contextmanager
def langsmith(url):
    client = Client(api_url=url, api_key="unused", auto_batch_tracing=False, info={})
    yield [LangChainTracer(client=client)]


def eventful_graph(engine):
    """It pauses in a tool and then in a subgraph, which hands off to a node that fails."""
    failures = [ConnectionError()]

    @tool
    def approve():
        """Ask."""
        return engine.interrupt("Go?")

    @engine.task
    def think():
        return model("Hm").invoke("x").content

    def plan(state):
        if failures:
            raise failures.pop()
        call = {"name": "approve", "args": {}, "id": "1"}
        return {"messages": AIMessage(think().result(), tool_calls=[call])}

    def pick(state):
        return model("tools").invoke("x").content

    def hand_off(state):
        engine.interrupt("Sure?")
        return engine.Command(graph=engine.Command.PARENT, goto="fail")

    def fail(state):
        raise ValueError("no")

    builder = engine.StateGraph(engine.MessagesState).set_entry_point("plan").add_node(fail)
    builder.add_node(plan, retry_policy=engine.RetryPolicy(initial_interval=0, jitter=False))
    builder.add_node("tools", engine.ToolNode([approve])).add_conditional_edges("plan", pick)
    builder.add_node("sub", chain(hand_off, engine=engine, name="Sub")).add_edge("tools", "sub")
    return builder.compile(engine.InMemorySaver())


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("tracer", [langfuse, openinference, langsmith])
def test_a_tracer_exports_what_it_does_on_langgraph(tracer, blocking, caplog):
    def exported(engine):
        graph = eventful_graph(engine)
        invoke = graph.invoke if blocking else lambda *args: asyncio.run(graph.ainvoke(*args))
        with tracer(collector.url) as callbacks:
            config = THREAD | {"callbacks": callbacks}
            invoke(HI, config)
            invoke(engine.Command(resume="yes"), config)
            with pytest.raises(ValueError, match="no"):
                invoke(engine.Command(resume="yes"), config)
        return collector.take_trees()

    with TraceCollector() as collector:
        ours = exported(stepwire)
        assert [tree[1] == "ok" for tree in ours] == [True, True, False]
        assert "Error in" not in caplog.text
        # To LangSmith, LangGraph also shows a handoff as the error of the node that takes it.
        theirs = repr(exported(langgraph())).replace("'sub', 'ParentCommand'", "'sub', 'ok'")
        assert repr(ours) == theirs


def test_a_handler_that_langchain_adds_by_a_hook_sees_the_graph():
    with collect_runs() as collector:
        chain(("node", lambda _: None)).invoke(HI)
    assert [run.name for run in collector.traced_runs] == ["LangGraph"]


def test_a_traceable_function_is_a_child_of_its_node():
    @traceable
    def helper():
        model("a").invoke("x")

    with TraceCollector() as collector, langsmith(collector.url) as callbacks:
        chain(("node", lambda _: helper())).invoke(HI, {"callbacks": callbacks})
        inner = ("helper", "ok", ("GenericFakeChatModel", "ok"))
        assert collector.take_trees() == [("LangGraph", "ok", ("node", "ok", inner))]


class Scoped(BaseCallbackHandler):
    """Holds a context variable for the length of each span, as OpenTelemetry does."""

    run_inline = raise_error = True
    current = ContextVar("span")

    def __init__(self):
        self.tokens, self.outputs = {}, []

    def on_chain_start(self, *_, run_id, name, **__):
        self.tokens[run_id] = self.current.set(name)

    def on_chain_end(self, outputs, *, run_id, **_):
        self.current.reset(self.tokens.pop(run_id))
        self.outputs.append(outputs)


async def test_a_span_ends_in_its_own_context_whoever_reads_the_stream():
    handler = Scoped()
    graph = chain(("a", lambda _: None), ("sub", chain(("b", lambda _: None))))
    await graph.ainvoke(HI, {"callbacks": [handler]})
    await graph.astream_events(HI, {"callbacks": [handler]}, version="v3").output()
    assert (handler.tokens, len(handler.outputs), handler.current.get(None)) == ({}, 10, None)


def test_a_pause_ends_a_span_normally_for_a_handler_that_is_no_tracer():
    handler = Scoped()
    graph = chain(("ask", lambda _: stepwire.interrupt("Go?")))
    result = graph.invoke(HI, {"callbacks": [handler]})
    assert handler.outputs[0] == {"__interrupt__": tuple(result["__interrupt__"])}


async def test_callback_events_keep_the_graphs_recursion_limit():
    graph = chain(*((f"n{number}", lambda _: None) for number in range(30)))
    events = [event async for event in graph.astream_events(HI, include_names=["n29"])]
    assert events[-1]["event"] == "on_chain_end"


@pytest.mark.parametrize("blocking", [True, False])
def test_tasks_that_run_side_by_side_each_hold_their_own_calls(blocking):
    def speak(state):
        model("a", name=state["name"]).invoke("x")

    builder = stepwire.StateGraph(stepwire.MessagesState).add_node(speak)
    sends = [stepwire.Send("speak", {"name": name}) for name in "abc"]
    graph = builder.set_conditional_entry_point(lambda _: sends).compile()
    tracer = RunCollectorCallbackHandler()
    streamed(graph, HI, {"callbacks": [tracer]}, blocking=blocking, stream_mode="messages")
    _, *tasks = tracer.traced_runs[0].child_runs
    calls = {task.inputs["name"]: [run.name for run in task.child_runs] for task in tasks}
    assert calls == {name: [name] for name in "abc"}
