"""Ways to build a graph, what it then says of itself, and what a node is given."""

import asyncio
from functools import partial, wraps
from typing import Literal

from langchain_core.runnables import RunnableConfig, RunnableLambda

from stepwire import (
    END,
    START,
    BaseStore,
    Command,
    InMemorySaver,
    InMemoryStore,
    Runtime,
    Send,
    StateGraph,
    get_config,
    get_store,
    get_stream_writer,
)
from tests.engine.programs._kit import THREAD, Log, attempt, chain, history, listed, logs


def try_kinds_of_callable():
    class Agent:
        def __call__(self, state, config: RunnableConfig):
            return {"log": [config["metadata"]["langgraph_node"]]}

        def method(self, state):
            return {"log": ["method"]}

    def logged(function):
        @wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    @logged
    def decorated(state, config):
        return {"log": [config["configurable"]["key"]]}

    def labelled(state, label):
        return {"log": [label]}

    steps = [Agent(), Agent().method, decorated, ("partial", partial(labelled, label="p"))]
    steps += [("runnable", RunnableLambda(logs("r")) | (lambda update: update))]
    graph = StateGraph(Log).add_sequence(steps).set_entry_point("Agent").compile()
    yield list(graph.stream({}, {"key": "k"})), list(graph.nodes)


def try_parameters_that_only_look_injected():
    def node(state, config: dict | None = None, store: str = "mine", writer: str = "mine"):
        return {"log": [config is None, store, writer]}

    yield chain(StateGraph(Log), node=node).compile(store=InMemoryStore()).invoke({})


async def try_sync_and_async_nodes_together():
    async def later(state):
        await asyncio.sleep(0)
        return {"log": ["later"]}

    async def route(state):
        return "last"

    builder = chain(StateGraph(Log), first=logs("first"), later=later)
    graph = builder.add_node("last", logs("last")).add_conditional_edges("later", route).compile()
    yield await graph.ainvoke({}), await listed(graph.astream({}))
    yield attempt(graph.invoke, {})
    yield await graph.abatch([{"x": 1}, {"x": 2}])


def try_batch():
    graph = chain(StateGraph(Log), a=lambda state: {"x": 1 // state["x"]}).compile()
    yield graph.batch([{"x": 1}, {"x": 2}]), graph.batch([])
    yield graph.batch([{"x": 1}, {"x": 0}], [{}, {}], return_exceptions=True)
    yield attempt(graph.batch, [{"x": 1}, {"x": 0}], {"max_concurrency": 1})


def try_routers():
    def by_annotation(state) -> Literal["a", "b"]:
        return "b"

    for router, ends in [
        (lambda state: True, {True: "a", False: "b"}),
        (lambda state: ("a", "b"), ["a", "b"]),
        (lambda state: [], None),
        (lambda state: ["a", Send("b", {}), END], None),
        (lambda state, config: config["configurable"]["to"], None),
        (by_annotation, None),
        (lambda state: "c", {"a": "a"}),
        (lambda state: None, None),
        (lambda state: START, None),
        (lambda state: Send(END, {}), None),
    ]:
        builder = StateGraph(Log).add_node("a", logs("a")).add_node("b", logs("b"))
        graph = builder.add_conditional_edges(START, router, ends).compile()
        yield attempt(graph.invoke, {"x": 1}, {"configurable": {"to": "a"}})


def try_bad_graphs():
    def graph():
        return StateGraph(Log).add_node("a", logs("a"))

    yield attempt(graph().compile)
    yield attempt(graph().add_node, "a", logs("a"))
    yield attempt(graph().add_node, END, logs("a"))
    yield attempt(graph().add_node, "a:b", logs("a"))
    yield attempt(graph().add_edge, END, "a")
    yield attempt(graph().add_edge, "a", START)
    yield attempt(graph().add_sequence, [])
    yield attempt(lambda: graph().add_edge(START, "b").compile())
    yield attempt(lambda: graph().add_edge(START, "a").add_edge(["a", "b"], "a").compile())
    yield attempt(lambda: graph().add_conditional_edges(START, logs("a"), ["b"]).compile())
    yield attempt(graph().add_edge(START, "a").compile, interrupt_before=["b"])
    yield attempt(graph().add_edge(START, "a").compile(InMemorySaver()).invoke, {})
    yield attempt(graph().add_edge(START, "a").compile(True).invoke, {}, THREAD)
    yield attempt(graph().add_edge(START, "a").compile().get_state, THREAD)
    yield attempt(graph().add_edge(START, "a").compile, "saver")


def try_odd_but_valid_graphs():
    yield StateGraph(Log).add_edge(START, END).compile().invoke({"x": 1})
    builder = chain(StateGraph(Log), x=lambda state: {"x": 2}).add_node("unreached", logs("u"))
    first = builder.compile()
    builder.add_edge("x", "unreached").set_finish_point("unreached")
    yield first.invoke({"x": 1}), builder.compile().invoke({"x": 1})


def try_attributes():
    saver, store = InMemorySaver(), InMemoryStore()
    builder = chain(StateGraph(Log), a=logs("a"), b=logs("b"))
    builder.add_node("c", logs("c"), metadata={"k": 1}).add_edge(["a", "b"], "c")
    graph = builder.compile(saver, store=store, name="mine", interrupt_before=["b"])
    yield graph.name, graph.get_name(), graph.checkpointer is saver, graph.store is store
    yield graph.builder is builder, list(graph.nodes), graph.stream_mode, graph.step_timeout
    yield graph.interrupt_before_nodes, graph.interrupt_after_nodes, graph.stream_channels_list
    yield graph.input_channels, list(graph.output_channels), graph.config
    yield sorted(builder.edges), builder.waiting_edges, builder.nodes["c"].metadata
    yield [type(graph.channels[key]).__name__ for key in ("log", "x")], graph.validate() is graph
    yield builder.nodes["a"].input_schema is Log
    yield graph.nodes["a"].invoke({"log": []})
    graph.name, graph.interrupt_before_nodes = "renamed", []
    yield graph.get_name(), graph.invoke({}, THREAD)


def try_checkpointer_set_after_compiling():
    graph = chain(StateGraph(Log), a=logs("a")).compile()
    graph.checkpointer = InMemorySaver()
    yield graph.invoke({}, THREAD), graph.invoke({}, THREAD)
    graph.checkpointer.delete_thread("1")
    yield graph.get_state(THREAD), history(graph)


def try_config_inside_a_node():
    def node(state, config, runtime: Runtime):
        info, settings = runtime.execution_info, config["configurable"]
        yielded = [config["metadata"], config["tags"], config["recursion_limit"]]
        yielded += [settings["thread_id"], settings["checkpoint_ns"], settings["colour"]]
        yielded += [info.thread_id, info.node_attempt, info.checkpoint_ns, runtime.server_info]
        seen.append([*yielded, get_config()["metadata"] == config["metadata"]])

    seen = []
    builder = StateGraph(Log).add_node(node, metadata={"own": 1}).set_entry_point("node")
    graph = builder.compile(InMemorySaver()).with_config(tags=["a"], recursion_limit=7)
    graph = graph.with_config({"configurable": {"colour": {"r": 1}}, "run_name": "named"})
    graph.invoke({}, THREAD | {"tags": ["b"], "metadata": {"user": "u"}})
    yield seen, graph.get_state(THREAD).metadata


def try_default_config_inside_a_node():
    def node(state, config):
        return {"log": [config.get("tags"), config.get("recursion_limit"), config["metadata"]]}

    yield chain(StateGraph(Log), node=node).compile().invoke({})


def try_store():
    def remember(state, *, store: BaseStore):
        store.put(("users", "u"), "k", {"n": state["x"]})

    def recall(state, runtime: Runtime):
        found = runtime.store.search(("users",))
        return {"log": [item.value for item in found] + [get_store().get(("users", "u"), "k").key]}

    inner = chain(StateGraph(Log), recall=recall).compile()
    builder = chain(StateGraph(Log), remember=remember, inner=inner)
    yield builder.compile(store=InMemoryStore()).invoke({"x": 1})


def try_helpers_outside_a_run():
    yield attempt(get_config), attempt(get_store), attempt(get_stream_writer)


def try_commands():
    def start(state) -> Command[Literal["a", "b"]]:
        return commands.pop(0)

    commands = [
        Command(goto="a", update={"x": 1}),
        Command(goto=["b", "a"]),
        Command(goto=END, update=[("log", ["p"]), ("log", ["q"])]),
        Command(goto=Send("a", {"x": 5})),
        [Command(update={"log": ["one"]}), Command(update={"log": ["two"]}, goto="b")],
        [Command(goto="a"), {"x": 3}],
        Command(),
        Command(graph=Command.PARENT, goto="a"),
    ]
    builder = chain(StateGraph(Log), start=start).add_node("a", logs("a")).add_node("b", logs("b"))
    graph = builder.compile()
    while commands:
        events = graph.stream({}, {"max_concurrency": 1}, stream_mode=["updates", "values"])
        yield attempt(lambda events=events: sorted(map(str, events)))


def try_control_values():
    yield Send("a", 1) == Send("a", 1), hash(Send("a", 1)) == hash(Send("a", 1)), repr(Send("a", 1))
    yield repr(Command(goto="a", update={"x": 1})), Command(goto="a") == Command(goto="a")
    yield Command().update, Command().goto, Command().graph, Command.PARENT, START, END
