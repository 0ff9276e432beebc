import asyncio
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Annotated, Any

import pytest

import stepwire
from stepwire import (
    Command,
    InjectedState,
    InjectedStore,
    InjectedToolCallId,
    InMemorySaver,
    InMemoryStore,
    InvalidGraphError,
    ToolNode,
    ToolRuntime,
    interrupt,
    message_to_wire,
    tool_schema,
    tools_condition,
)
from tests.engine.chat_models import THREAD, both_engines, chain, model, streamed

with suppress(ImportError):
    import langchain_core  # noqa: F401  Graphs built here then have its messages, as on LangGraph.


@pytest.fixture(params=["plain", "langchain"])
def either_form(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.delitem(sys.modules, "langchain_core", raising=False)
    else:
        pytest.importorskip("langchain_core")


def asking(*calls):
    """A state whose last message calls tools: each `(name, arguments)`, or with an id after."""
    made = [
        {"name": name, "args": args, "id": given_id[0] if given_id else f"c{index}"}
        for index, (name, args, *given_id) in enumerate(calls)
    ]
    return {"messages": [{"role": "assistant", "content": "", "id": "ai", "tool_calls": made}]}


def answers(output):
    return [message.content for message in output["messages"][1:]]


def add(a: int, b: int = 1):
    """Add."""
    return {"sum": a + b, "é": None}


def fail(a: int):
    """Fail."""
    raise ValueError("bad")


def only_keys(error: KeyError | TypeError):
    return "keys"


def only_values(error: ValueError):
    return "values"


def toolbox(engine):
    call_id = pytest.importorskip("langchain_core.tools").InjectedToolCallId

    def update(tool_call_id: Annotated[str, call_id]):
        """Update."""
        answer = {"role": "tool", "content": "updated", "tool_call_id": tool_call_id}
        return engine.Command(update={"messages": [answer]}, goto="after")

    def unanswered():
        """Forget to answer."""
        return engine.Command(update={"messages": []})

    def injected(
        history: Annotated[list, engine.InjectedState("messages")],
        state: Annotated[dict, engine.InjectedState],
        store: Annotated[Any, engine.InjectedStore()],
        runtime: engine.ToolRuntime,
    ):
        """Look around."""
        node = runtime.config["metadata"]["langgraph_node"]
        runtime.stream_writer("working")
        return [len(history), list(state), store is runtime.store, runtime.tool_call_id, node]

    def nested():
        """Ask a model."""
        return model("a b").invoke("x").content

    return [add, fail, update, unanswered, injected, nested]


def outline(value):
    if stepwire.is_message(value):
        wire = message_to_wire(value)
        return [wire.get(key) for key in ("type", "content", "name", "tool_call_id", "status")]
    if isinstance(value, dict):
        return value.get("langgraph_node") or {key: outline(item) for key, item in value.items()}
    return [outline(item) for item in value] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize(
    ("calls", "options"),
    [
        ([], {}),
        ([("add", {"a": "2"}), ("missing", {}), ("add", {"a": "x", "b": []})], {}),
        ([("update", {}), ("add", {"a": 1})], {}),
        ([("unanswered", {})], {}),
        ([("injected", {"state": "forged", "runtime": "forged"})], {}),
        ([("nested", {})], {}),
        ([("fail", {"a": 1})], {}),
        *(
            ([("fail", args)], {"handle_tool_errors": policy})
            for args in ({"a": 1}, {})
            for policy in (True, False, "text", ValueError, (KeyError,), only_keys, only_values)
        ),
    ],
)
def test_it_answers_and_streams_as_on_langgraph(calls, options, blocking):
    def program(engine):
        builder = engine.StateGraph(engine.MessagesState).set_entry_point("tools")
        builder.add_node(engine.ToolNode(toolbox(engine), **options))
        graph = builder.add_node("after", lambda _: None).compile(
            engine.InMemorySaver(), store=engine.InMemoryStore()
        )
        modes = ["updates", "values", "messages", "custom"]
        try:
            return outline(
                streamed(graph, asking(*calls), THREAD, blocking=blocking, stream_mode=modes)
            )
        except Exception as error:
            return type(error).__name__

    both_engines(program)


@pytest.mark.parametrize("shape", ["list", "calls", "other key"])
def test_other_inputs_are_read_as_on_langgraph(shape):
    def program(engine):
        [message] = stepwire.add_messages([], asking(("add", {"a": 1}))["messages"])
        given = {"list": [message], "calls": message.tool_calls, "other key": {"k": [message]}}
        node, results = engine.ToolNode([add], messages_key="k"), []
        graph = chain(("n", lambda _: results.append(node.invoke(given[shape]))), engine=engine)
        graph.invoke({"messages": []})
        return outline(results)

    both_engines(program)


def test_parallel_handoffs_reach_the_parent_together():
    def program(engine):
        def hand_off(to: str):
            """Hand off."""
            return engine.Command(graph=engine.Command.PARENT, goto=[engine.Send("echo", to)])

        builder = engine.StateGraph(engine.MessagesState).set_entry_point("agent")
        builder.add_node("agent", chain(engine.ToolNode([hand_off]), engine=engine))
        graph = builder.add_node("echo", lambda to: {"messages": to}).compile(
            engine.InMemorySaver()
        )
        calls = asking(("hand_off", {"to": "a"}), ("hand_off", {"to": "b"}))
        return answers(graph.invoke(calls, THREAD))

    assert both_engines(program) == ["a", "b"]


def test_arguments_are_checked_and_results_are_text(either_form):
    calls = asking(("add", {"a": "2"}), ("add", {}), ("nope", {}))
    assert answers(chain(ToolNode([add])).invoke(calls)) == [
        '{"sum": 3, "é": null}',
        "Error invoking tool 'add' with kwargs {} with error:\n a: Field required\n"
        " Please fix the error and try again.",
        "Error: nope is not a valid tool, try one of [add].",
    ]


def test_a_validation_error_inside_a_tool_is_not_the_models_fault(either_form):
    pydantic = pytest.importorskip("pydantic")

    def parse():
        pydantic.TypeAdapter(int).validate_python("x")

    with pytest.raises(pydantic.ValidationError):
        chain(ToolNode([parse])).invoke(asking(("parse", {})))


def remember(
    note: str,
    tool_call_id: Annotated[str, InjectedToolCallId],
    state: Annotated[dict, InjectedState],
    store: Annotated[Any, InjectedStore()],
    runtime: ToolRuntime[Any, Any],
):
    """Remember a note."""
    store.put(("notes",), tool_call_id, {"note": note, "by": runtime.context, "keys": list(state)})
    return Command(
        update={"messages": [{"role": "tool", "content": "ok", "tool_call_id": tool_call_id}]}
    )


def test_injected_parameters_are_hidden_from_the_model_and_beyond_its_reach(either_form):
    assert list(tool_schema(remember)["function"]["parameters"]["properties"]) == ["note"]
    store = InMemoryStore()
    graph = chain(ToolNode([remember]), store=store, checkpointer=InMemorySaver())
    calls = asking(("remember", {"note": "n", "tool_call_id": "forged", "state": {}}))
    assert answers(graph.invoke(calls, THREAD, context="me")) == ["ok"]
    assert store.get(("notes",), "c0").value == {"note": "n", "by": "me", "keys": ["messages"]}


def test_langchain_hides_them_too_though_it_is_imported_last():
    pytest.importorskip("langchain_core")
    program = """
from typing import Annotated
from stepwire import InjectedState, ToolRuntime
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

@tool(parse_docstring=True)
def look(what: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime):
    '''Look.

    Args:
        what: The thing.
    '''
assert list(convert_to_openai_tool(look)["function"]["parameters"]["properties"]) == ["what"]
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


def test_langchains_own_markers_work():
    tools = pytest.importorskip("langchain.tools")

    @tools.tool
    async def look(state: Annotated[dict, tools.InjectedState], runtime: tools.ToolRuntime):
        """Look."""
        return f"{len(state['messages'])} {runtime.tool_call_id}"

    assert answers(asyncio.run(chain(ToolNode([look])).ainvoke(asking(("look", {}))))) == ["1 c0"]


def approvals(started):
    def act(what: str):
        started.append(what)
        return what if what == "safe" else f"{what}: {interrupt(what)}"

    return ToolNode([act], handle_tool_errors=True)


def as_itself(node):
    return node


def from_a_node(node):
    return node.invoke


def from_an_async_node(node):
    async def call(state):
        return await node.ainvoke(state)

    return call


def blocking_the_loop(node):
    async def call(state):
        return node.invoke(state)

    return call


@pytest.mark.parametrize(
    ("place", "blocking"),
    [
        *((place, blocking) for place in (as_itself, from_a_node, chain) for blocking in (1, 0)),
        (from_an_async_node, 0),
        (blocking_the_loop, 0),
    ],
)
def test_parallel_approvals_keep_their_answers_and_nothing_is_repeated(
    either_form, place, blocking
):
    started = []
    graph = chain(("tools", place(approvals(started))), checkpointer=InMemorySaver())

    def run(input):
        return (
            graph.invoke(input, THREAD) if blocking else asyncio.run(graph.ainvoke(input, THREAD))
        )

    asked = run(asking(*[("act", {"what": what}) for what in ("read", "safe", "delete")]))
    ids = {item.value: item.id for item in asked["__interrupt__"]}
    still = run(Command(resume={ids["delete"]: "no"}))
    assert [item.value for item in still["__interrupt__"]] == ["read"]
    assert answers(run(Command(resume="yes"))) == ["read: yes", "safe", "delete: no"]
    assert sorted(started) == ["delete", "delete", "read", "read", "safe"]


def test_an_answer_follows_its_call_when_the_calls_are_edited(either_form):
    graph = chain(approvals([]), checkpointer=InMemorySaver())
    read, delete = ("act", {"what": "read"}, "r"), ("act", {"what": "delete"}, "d")
    question = graph.invoke(asking(read, delete), THREAD)["__interrupt__"][0]
    output = graph.invoke(Command(resume={question.id: "yes"}, update=asking(delete, read)), THREAD)
    assert [item.value for item in output["__interrupt__"]] == ["delete"]
    assert answers(graph.invoke(Command(resume="no"), THREAD)) == ["delete: no", "read: yes"]


def test_calls_that_share_an_id_are_still_apart(either_form):
    node = ToolNode([add])

    def twice(state):
        rounds = [asking(("add", {"a": a}, "0"), ("add", {"a": a + 1}, "0")) for a in (0, 2)]
        return {"messages": [item for calls in rounds for item in node.invoke(calls)["messages"]]}

    assert [text[8] for text in answers(chain(twice).invoke({"messages": "go"}))] == list("1234")


def test_a_failed_call_is_run_again_alone(either_form):
    runs = []

    def work(name: str):
        runs.append(name)
        if runs.count("flaky") == 1 and name == "flaky":
            raise ConnectionError
        return name

    graph = chain(ToolNode([work]), checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError) as caught:
        graph.invoke(asking(("work", {"name": "flaky"}), ("work", {"name": "pay"})), THREAD)
    assert stepwire.failed_node(caught.value) == "tools"
    assert answers(graph.invoke(None, THREAD)) == ["flaky", "pay"]
    assert runs.count("pay") == 1


@pytest.mark.parametrize("blocking", [True, False])
def test_many_sync_calls_overlap(either_form, blocking):
    barrier = threading.Barrier(40, timeout=30)

    def meet():
        return barrier.wait()

    calls = asking(*[("meet", {})] * 40)
    *_, output = streamed(chain(ToolNode([meet])), calls, blocking=blocking, stream_mode="values")
    assert len(set(answers(output))) == 40


async def test_cancelling_the_run_cancels_its_calls(either_form):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def waits():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            stopped.set()

    run = asyncio.create_task(chain(ToolNode([waits])).ainvoke(asking(("waits", {}))))
    await started.wait()
    run.cancel()
    await asyncio.wait([run])
    assert stopped.is_set()


def test_what_a_tool_streams_is_progress_for_its_nodes_idle_timeout(either_form):
    def report(runtime: ToolRuntime):
        before = attempts[0].progress_at
        runtime.stream_writer("working")
        return attempts[0].progress_at > before

    def tools(state):
        attempts.append(stepwire.pregel.task_attempt.CURRENT.get())
        return ToolNode([report]).invoke(state)

    attempts, timeout = [], stepwire.TimeoutPolicy(idle_timeout=60)
    builder = stepwire.StateGraph(stepwire.MessagesState).add_node(tools, timeout=timeout)
    graph = builder.set_entry_point("tools").compile()
    assert answers(graph.invoke(asking(("report", {})))) == ["true"]


def test_wrappers_can_change_a_call(either_form):
    def wrap(request, execute):
        return execute(request.override(tool_call={**request.tool_call, "args": {"a": 5}}))

    async def awrap(request, execute):
        return await wrap(request, execute)

    calls = asking(("add", {}))
    outputs = [
        ToolNode([add], wrap_tool_call=wrap).invoke(calls),
        asyncio.run(ToolNode([add], wrap_tool_call=wrap).ainvoke(calls)),
        asyncio.run(ToolNode([add], awrap_tool_call=awrap).ainvoke(calls)),
    ]
    assert {output["messages"][0].content for output in outputs} == {'{"sum": 6, "é": null}'}


def test_with_fallbacks():
    runnables = pytest.importorskip("langchain_core.runnables")
    fallback = runnables.RunnableLambda(lambda state: {"messages": repr(state["error"])})
    node = ToolNode([fail]).with_fallbacks([fallback], exception_key="error")
    output = chain(("tools", node)).invoke(asking(("fail", {"a": 1})))
    assert answers(output) == ["ValueError('bad')"]


def test_tools_condition(either_form):
    call = {"id": "1", "function": {"name": "add", "arguments": "{}"}}
    assert (
        tools_condition([{"role": "assistant", "content": None, "tool_calls": [call]}]) == "tools"
    )
    assert tools_condition({"k": asking(("add", {}))["messages"]}, messages_key="k") == "tools"
    assert tools_condition(asking()) == tools_condition([("user", "Hi")]) == stepwire.END
    with pytest.raises(ValueError, match="No messages"):
        tools_condition({})


@pytest.mark.parametrize("tools", [[add, add], ["add"]])
def test_a_bad_set_of_tools_is_refused(tools):
    with pytest.raises(InvalidGraphError):
        ToolNode(tools)
