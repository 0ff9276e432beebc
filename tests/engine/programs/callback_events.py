"""`astream_events(version="v2")`, and what callbacks are told."""

from langchain_core.callbacks import adispatch_custom_event
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from stepwire import (
    Command,
    InMemorySaver,
    Send,
    StateGraph,
    TracePolicy,
    entrypoint,
    interrupt,
    omit_payload,
    task,
)
from tests.engine.programs._kit import THREAD, Log, chain, logs


async def events(graph, input, config=None, **options):
    """Each event, with the names of its parents. A failure comes last."""
    names, seen = {}, []
    try:
        async for event in graph.astream_events(input, config, version="v2", **options):
            names.setdefault(event["run_id"], event["name"])
            seen.append(
                (
                    event["event"],
                    event["name"],
                    event["data"],
                    [names.get(parent) for parent in event["parent_ids"]],
                    sorted(tag for tag in event["tags"] if not tag.startswith("seq:")),
                    event["metadata"].get("langgraph_node"),
                )
            )
    except ValueError as error:
        seen.append(error)
    return seen


@tool
def echo(text: str):
    """Echo."""
    return text


async def speak(state):
    await adispatch_custom_event("progress", {"done": 1})
    reply = await GenericFakeChatModel(messages=iter(["a b"]), tags=["model"]).ainvoke("x")
    return {"log": [await echo.ainvoke({"text": reply.content})]}


def onward(state):
    return "last"


def speaker():
    builder = chain(StateGraph(Log), speak=speak).add_node("last", lambda _: None)
    return builder.add_conditional_edges("speak", onward).compile()


async def try_a_model_a_tool_a_router_and_a_custom_event():
    yield await events(speaker(), {"x": 1}, {"tags": ["mine"], "run_name": "Root"})
    yield await events(speaker(), {"x": 1}, stream_mode="values")


async def try_filters():
    for options in (
        {"include_names": ["speak", "progress"]},
        {"include_types": ["chat_model"]},
        {"include_tags": ["model"]},
        {"exclude_types": ["chain"], "exclude_names": ["echo"]},
        {"exclude_tags": ["model"]},
    ):
        yield [event[:2] for event in await events(speaker(), {"x": 1}, **options)]


async def try_a_subgraph_under_send():
    def spread(state):
        return [Send("sub", {"x": 2})]

    sub = chain(StateGraph(Log), inner=logs("inner")).compile(name="Sub")
    graph = StateGraph(Log).add_node("sub", sub).set_conditional_entry_point(spread).compile()
    yield await events(graph, {"x": 1})


async def try_tasks():
    @task
    async def double(number):
        return number * 2

    @entrypoint()
    async def main(number):
        return await double(number)

    yield sorted((event[:2], event[3]) for event in await events(main, 2))


async def try_a_pause_and_a_failure():
    def ask(state):
        return {"log": [interrupt("Go?")]}

    def fail(state):
        raise ValueError("no")

    graph = chain(StateGraph(Log), ask=ask, fail=fail).compile(InMemorySaver())
    yield await events(graph, {"x": 1}, THREAD)
    yield await events(graph, Command(resume="no"), THREAD)


async def try_a_runnable_as_a_node_streams():
    model = GenericFakeChatModel(messages=iter(["a b"]))
    node = RunnableLambda(str) | model | StrOutputParser() | (lambda text: {"log": [text]})
    graph = chain(StateGraph(Log), node=node).compile()
    yield [event[:3] for event in await events(graph, {"x": 1}, include_types=["parser"])]


async def try_a_trace_policy():
    def fails(_):
        raise KeyError

    policy = TracePolicy(process_inputs=omit_payload, process_outputs=lambda _: {"size": 1})
    builder = StateGraph(Log).add_node("a", logs("a"), trace_policy=policy)
    builder.add_node("b", logs("b"), trace_policy=TracePolicy(process_inputs=fails))
    graph = builder.add_edge("__start__", "a").add_edge("a", "b").compile()
    collector = RunCollectorCallbackHandler()
    yield graph.invoke({"x": 1}, {"callbacks": [collector]})
    yield await events(graph, {"x": 1}, {"callbacks": [collector]})
    for root in collector.traced_runs:
        yield [(run.name, run.inputs, run.outputs) for run in root.child_runs]


async def try_routers_that_are_lambdas_and_runnables():
    for router in (lambda _: "__end__", RunnableLambda(lambda _: "__end__", name="named")):
        graph = chain(StateGraph(Log), a=logs("a")).add_conditional_edges("a", router).compile()
        yield await events(graph, {"x": 1})


async def try_events_read_inside_a_node():
    async def outer(state):
        return {"log": [event[:2] for event in await events(speaker(), state)]}

    yield await chain(StateGraph(Log), outer=outer).compile().ainvoke({"x": 1})
