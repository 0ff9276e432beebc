"""Runs programs that were written for LangGraph, unedited, on the engine."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch
from weakref import WeakKeyDictionary

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

import stepwire
from stepwire.pregel.task_attempt import CURRENT
from stepwire_langgraph import convert
from stepwire_langgraph.node_config import attempt_of

_METHODS = (
    "invoke ainvoke stream astream batch abatch stream_events astream_events get_state aget_state "
    "get_state_history aget_state_history update_state aupdate_state bulk_update_state "
    "abulk_update_state"
)


@contextmanager
def on_the_engine():
    """Each call of a graph from outside any task goes to its conversion."""
    savers = WeakKeyDictionary()

    def redirected(name, original):
        def method(graph, *args, **options):
            config = options.get("config", args[1] if args[1:] else None)
            if CURRENT.get() or (isinstance(config, dict) and attempt_of(config)):
                return original(graph, *args, **options)
            saver = graph.checkpointer
            if isinstance(saver, BaseCheckpointSaver):
                saver = savers.setdefault(saver, stepwire.InMemorySaver())
            return getattr(convert(graph, checkpointer=saver), name)(*args, **options)

        return method

    def delete_thread(saver, thread_id):
        savers[saver].delete_thread(thread_id)

    convert(StateGraph(dict).add_edge("__start__", "__end__"))  # Its own wrappers come first.
    with ExitStack() as patches:
        patches.enter_context(patch.object(InMemorySaver, "delete_thread", delete_thread))
        for name in _METHODS.split():
            original = getattr(Pregel, name)
            patches.enter_context(patch.object(Pregel, name, redirected(name, original)))
        yield
