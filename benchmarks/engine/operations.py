"""Work besides stepping a graph. Each function sets one up on an engine, and returns the call."""

from itertools import repeat

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from benchmarks.engine.cases import Count, Items, Kit, chat, increment, long_chain

THREAD = {"configurable": {"thread_id": "1"}}


def large_input(engine):
    graph = Kit(engine, is_async=False).chain(Items, [increment]).compile()
    items = [{"role": "user", "content": f"Item {index}"} for index in range(1000)]
    return lambda: graph.invoke({"n": 0, "items": items})


def compiling(engine):
    def setter(n):
        def node(state: Count) -> dict:
            return {"n": n}

        return node

    def build():
        nodes = list(map(setter, range(100)))
        return list(Kit(engine, is_async=False).chain(Count, nodes).compile().nodes)

    return build


def small_state(engine):
    graph = _after_running(long_chain, engine)
    return lambda: graph.get_state(THREAD).values


def chat_state(engine):
    graph = _after_running(chat, engine)
    return lambda: graph.get_state(THREAD).values


def small_history(engine):
    graph = _after_running(long_chain, engine)
    return lambda: [(state.values, state.next) for state in graph.get_state_history(THREAD)]


def chat_history(engine):
    graph = _after_running(chat, engine)
    return lambda: [len(state.values["messages"]) for state in graph.get_state_history(THREAD)]


def langchain_tokens(engine):
    model = GenericFakeChatModel(messages=repeat(" ".join(["word"] * 500)))

    def reply(state):
        return {"messages": [model.invoke(state["messages"])]}

    graph = Kit(engine, is_async=False).chain(engine.MessagesState, [reply]).compile()
    input = {"messages": [("user", "Go on.")]}
    return lambda: [chunk.content for chunk, _ in graph.stream(input, stream_mode="messages")]


def langchain_tools(engine):
    @tool
    def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    tools = engine.ToolNode([double])
    graph = Kit(engine, is_async=False).chain(engine.MessagesState, [tools]).compile()
    calls = [{"name": "double", "args": {"number": n}, "id": str(n)} for n in range(10)]
    input = {"messages": [AIMessage("", tool_calls=calls, id="1")]}
    return lambda: graph.invoke(input)


def _after_running(case, engine):
    workload = case(Kit(engine, is_async=False))
    graph = workload.builder.compile(engine.InMemorySaver())
    for _ in range(workload.turns):
        graph.invoke(workload.input, THREAD)
    return graph


OPERATIONS = {
    "Run one node on an input of 1,000 dicts": large_input,
    "Build and compile 100 nodes": compiling,
    "Get a state of one number": small_state,
    "Get a state of 60 LangChain messages": chat_state,
    "List 102 checkpoints of one number": small_history,
    "List the 90 checkpoints of that chat": chat_history,
    "Stream 999 tokens of a LangChain model": langchain_tokens,
    "Run 10 calls of a LangChain tool": langchain_tools,
}
