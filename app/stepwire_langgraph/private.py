"""Every private name of LangGraph's that the conversion relies on, and the versions that have them.

Private attributes are reached through the functions here, so that a new version is checked in one
place.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from stepwire import InvalidGraphError

OLDEST, FIRST_UNKNOWN = (1, 3), (1, 4)
VERSION = tuple(map(int, re.findall(r"\d+", version("langgraph"))[:2]))

if not OLDEST <= VERSION < FIRST_UNKNOWN:
    raise ImportError(
        f"Stepwire runs the graphs of LangGraph {OLDEST[0]}.{OLDEST[1]} to "
        f"{FIRST_UNKNOWN[0]}.{FIRST_UNKNOWN[1] - 1}, and {version('langgraph')} is installed."
    )

from langgraph._internal._cache import default_cache_key  # noqa: E402
from langgraph._internal._config import ensure_config  # noqa: E402
from langgraph._internal._runnable import RunnableCallable, RunnableSeq  # noqa: E402
from langgraph._internal._typing import MISSING  # noqa: E402
from langgraph.func import _TaskFunction as TaskFunction  # noqa: E402
from langgraph.graph._branch import BranchSpec  # noqa: E402
from langgraph.pregel._call import get_runnable_for_task, identifier  # noqa: E402
from langgraph.pregel._read import DEFAULT_BOUND, PregelNode  # noqa: E402
from langgraph.pregel._tools import _tool_call_writer as TOOL_OUTPUT_WRITER  # noqa: E402
from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry  # noqa: E402

__all__ = [
    "DEFAULT_BOUND",
    "MISSING",
    "TOOL_OUTPUT_WRITER",
    "BranchSpec",
    "ChannelWrite",
    "ChannelWriteEntry",
    "PregelNode",
    "RunnableCallable",
    "RunnableSeq",
    "TaskFunction",
    "default_cache_key",
    "ensure_config",
    "identifier",
]

# The keys of `configurable` through which LangGraph's functions reach their loop.
KEY_PREFIX = "__pregel_"
CALL = "__pregel_call"
NODE_ERROR = "__pregel_node_error"
READ = "__pregel_read"
READ_STATE = "__pregel_read_state"
RUNTIME = "__pregel_runtime"
SCRATCHPAD = "__pregel_scratchpad"
SEND = "__pregel_send"
STREAM = "__pregel_stream"
TASK_ID = "__pregel_task_id"

SENDS = "__pregel_tasks"
"""The channel to which a task writes its `Send`s."""
RESUME = "__resume__"
CACHED_WRITES = "__pregel_ns_writes"
"""How the cache namespace of a node's or a task's writes begins."""
INVALID_RESUME = "_langgraph_invalid_resume"
"""The attribute of an error that refuses an answer."""

# The methods of `ToolNode` that find its calls, and that run one of them.
FIND_TOOL_CALLS, RUN_TOOL_CALL, ARUN_TOOL_CALL = "_parse_input", "_run_one", "_arun_one"


def task_runnable(function: Callable[..., Any]) -> Any:
    """What calls a `@task`'s function with `(args, kwargs)`, and with what it asks to be given."""
    sequence: Any = get_runnable_for_task(function)
    return sequence.steps[0]


def branch_of(writer: Any) -> BranchSpec | None:
    """The conditional edge that one of a node's writers follows."""
    owner = getattr(getattr(writer, "func", None), "__self__", None)
    return owner if isinstance(owner, BranchSpec) else None


def unsupported(what: str) -> InvalidGraphError:
    return InvalidGraphError(f"Stepwire can't run this graph exactly as LangGraph does: {what}.")


# What LangGraph stores, for the conversion of its threads.
CHECKPOINT_VERSION = 4
ERROR_SOURCE_NODE = "__error_source_node__"
NO_WRITES = "__no_writes__"
NO_TASK = "00000000-0000-0000-0000-000000000000"
"""The task id of the writes of a `Command` that was a run's input."""


def whole_value(saver: Any, config: Any, stored: Any) -> Any:
    """A channel's value, given a snapshot of it, a reference to its transcript, or itself."""
    kind = type(stored)  # Told by name, since older versions have neither class.
    name = kind.__name__ if kind.__module__.startswith("langgraph.") else None
    if name == "_TranscriptRef":
        from langgraph.pregel._checkpoint import _entry_values

        return _entry_values(saver.get_transcript(config=config, ref=stored))
    return stored.value if name == "_DeltaSnapshot" else stored


def with_graphs_types(graph: Any, saver: Any) -> Any:
    """The saver as the graph would use it: in strict mode, one that restores its state's types."""
    apply = getattr(graph, "_apply_checkpointer_allowlist", None)
    return apply(saver) if apply else saver


def migrate_checkpoint(graph: Any, path: list[str], checkpoint: Any) -> bool:
    """Update an old checkpoint of the subgraph at `path` in place, if that graph can be found."""
    for name in path:
        graph = graph and dict(graph.get_subgraphs()).get(name)
    if graph:
        graph._migrate_checkpoint(checkpoint)
    return bool(graph)
