"""Runs a graph on LangGraph's loop and on the engine, and compares all that its caller can see."""

import asyncio
import operator
import warnings
from typing import Annotated

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from typing_extensions import TypedDict

from stepwire_langgraph import convert
from tests.engine.observing import first_difference, plain, without

THREAD = {"configurable": {"thread_id": "1"}}
GREETING = {"messages": [{"role": "user", "content": "Hello from a@example.com"}]}
MODES = ["values", "updates", "messages", "custom", "tools"]


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(state=Log, *, checkpointer=None, interrupt_before=None, **nodes):
    builder = StateGraph(state).add_sequence(list(nodes.items())).set_entry_point(next(iter(nodes)))
    return builder.compile(checkpointer, interrupt_before=interrupt_before)


def answer_to(question):
    if isinstance(question, dict) and "action_requests" in question:
        return {"decisions": [{"type": "approve"} for _ in question["action_requests"]]}
    return "yes"


def on_langgraph(graph):
    graph.checkpointer, graph.store = InMemorySaver(), InMemoryStore()
    return graph


def on_stepwire(graph):
    return convert(on_langgraph(graph))


def converse(graph, input, *, blocking=False, config=THREAD, **options):
    """The events of a run and of the resumes that finish it, and then the thread's history."""

    async def read(input):
        return [plain(event) async for event in graph.astream(input, config, **options)]

    options.setdefault("stream_mode", MODES)
    runs = []
    while input is not None:
        assert len(runs) < 6, "It never stops asking."
        if blocking:
            runs.append([plain(event) for event in graph.stream(input, config, **options)])
        else:
            runs.append(asyncio.run(read(input)))
        asked = graph.get_state(config).interrupts
        input = Command(resume={it.id: answer_to(it.value) for it in asked}) if asked else None
    return {"runs": runs, "history": plain(list(graph.get_state_history(config)))}


def outcome(graph, input, *, blocking=False):
    """What each run asks, and the result once all is answered."""
    asked = []
    while True:
        result = (
            graph.invoke(input, THREAD) if blocking else asyncio.run(graph.ainvoke(input, THREAD))
        )
        if not (isinstance(result, dict) and (questions := result.get("__interrupt__"))):
            return {"asked": asked, "result": result}
        assert len(asked) < 6, "It never stops asking."
        asked.append([it.value for it in questions])
        input = Command(resume={it.id: answer_to(it.value) for it in questions})


def same_on_both(build, observe, *args, ignoring=(), **options):
    """What `observe` gives for the converted graph, which must be what it gives on LangGraph."""
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = (
            plain(observe(on(build()), *args, **options)) for on in (on_stepwire, on_langgraph)
        )
    for key in ("ls_integration", *ignoring):
        ours, theirs = without(ours, key), without(theirs, key)
    if difference := first_difference(ours, theirs):
        raise AssertionError(difference)
    return ours
