"""The `tools` stream mode."""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from stepwire import (
    Command,
    InMemorySaver,
    MessagesState,
    Send,
    StateGraph,
    ToolNode,
    ToolRuntime,
    entrypoint,
    interrupt,
    task,
)
from tests.engine.programs._kit import THREAD, chain, listed


def count(to: int, runtime: ToolRuntime):
    """Count."""
    for number in range(to):
        runtime.emit_output_delta(number)
    return "done"


@tool
def echo(text: str):
    """Echo."""
    return text


@tool
def broken():
    """Fail."""
    raise ValueError("no")


@tool
def ask():
    """Ask."""
    return interrupt("Go?")


def calling(name, **args):
    return {"messages": [AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}])]}


def agent(*tools, **options):
    node = ToolNode(tools, handle_tool_errors=True)
    return chain(StateGraph(MessagesState), tools=node).compile(**options)


async def try_deltas_and_errors():
    graph = agent(count, broken)
    for input in (calling("count", to=2), calling("broken"), calling("unknown")):
        yield list(graph.stream(input, stream_mode="tools"))
        yield await listed(graph.astream(input, stream_mode=["tools"], version="v2"))
    yield graph.invoke(calling("count", to=1))["messages"][-1].content


def try_a_pause_is_no_error():
    graph = agent(ask, checkpointer=InMemorySaver())
    yield list(graph.stream(calling("ask"), THREAD, stream_mode="tools"))
    yield list(graph.stream(Command(resume="yes"), THREAD, stream_mode="tools"))


def try_a_tool_tagged_nostream_is_silent():
    quiet = tool(count)
    quiet.tags = ["nostream"]
    yield list(agent(quiet).stream(calling("count", to=1), stream_mode="tools"))


async def try_a_subgraph_under_send():
    builder = StateGraph(MessagesState).add_node("sub", agent(count))
    graph = builder.set_conditional_entry_point(lambda state: [Send("sub", state)]).compile()
    for subgraphs in (False, True):
        options = {"stream_mode": "tools", "subgraphs": subgraphs}
        yield list(graph.stream(calling("count", to=1), **options))
        yield await listed(graph.astream(calling("count", to=1), **options))


async def try_a_tool_that_a_task_calls():
    @task
    def step(text):
        return echo.invoke({"text": text})

    @entrypoint()
    def main(text):
        return step(text).result()

    yield list(main.stream("a", stream_mode="tools", subgraphs=True))
    yield await listed(main.astream("a", stream_mode="tools", subgraphs=True))
