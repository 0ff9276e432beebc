"""Every private name of LangGraph's that the conversion relies on, and how its versions differ.

The other modules are written as if for the newest version. What an older one lacks is filled in
here: a class by one that has no instances, and a setting by None.

A minor version that has not been checked is refused. Each so far has given graphs a setting that
only the loop reads, as 1.2 did with timeouts, and a conversion would drop that without an error.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import Context, ContextVar
from copy import copy
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from inspect import signature
from typing import Any

from stepwire import InvalidGraphError

OLDEST, FIRST_UNKNOWN = (1, 0), (1, 4)


def check_version(installed: str) -> None:
    if not OLDEST <= tuple(map(int, re.findall(r"\d+", installed)[:2])) < FIRST_UNKNOWN:
        oldest, unknown = ("{}.{}".format(*bound) for bound in (OLDEST, FIRST_UNKNOWN))
        raise ImportError(
            f"Stepwire can't run the graphs of LangGraph {installed}. Install "
            f"'langgraph>={oldest},<{unknown}', or a Stepwire that knows this version."
        )


check_version(version("langgraph"))  # Before an import can fail with a less helpful message.

from langgraph._internal._cache import default_cache_key  # noqa: E402
from langgraph._internal._config import DEFAULT_RECURSION_LIMIT, ensure_config  # noqa: E402
from langgraph._internal._runnable import RunnableCallable, RunnableSeq  # noqa: E402
from langgraph._internal._typing import MISSING  # noqa: E402
from langgraph.func import _TaskFunction as TaskFunction  # noqa: E402
from langgraph.graph._branch import BranchSpec  # noqa: E402
from langgraph.pregel._call import get_runnable_for_task, identifier  # noqa: E402
from langgraph.pregel._messages import StreamMessagesHandler  # noqa: E402
from langgraph.pregel._read import DEFAULT_BOUND, PregelNode  # noqa: E402
from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry  # noqa: E402

__all__ = [
    "DEFAULT_BOUND",
    "DEFAULT_RECURSION_LIMIT",
    "MISSING",
    "BranchSpec",
    "ChannelWrite",
    "ChannelWriteEntry",
    "PregelNode",
    "RunnableCallable",
    "RunnableSeq",
    "StreamMessagesHandler",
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
CACHED_WRITES = "__pregel_ns_writes"
"""How the cache namespace of a node's or a task's writes begins."""
DEFAULT_HANDLER = "__default_error_handler__"
"""The node that handles the errors of those that have no handler of their own."""
INVALID_RESUME = "_langgraph_invalid_resume"
"""The attribute of an error that refuses an answer."""

# The methods of `ToolNode` that find its calls, and that run one of them.
FIND_TOOL_CALLS, RUN_TOOL_CALL, ARUN_TOOL_CALL = "_parse_input", "_run_one", "_arun_one"
EMIT_MESSAGE = "_emit"
"""The method of a `StreamMessagesHandler` that `push_message` calls."""


class _Absent:
    """Stands for a class that the installed version lacks."""


def _find(module: str, name: str, default: Any = None) -> Any:
    with suppress(ModuleNotFoundError):
        return getattr(import_module(module), name, default)
    return default


Overwrite = _find("langgraph.types", "Overwrite", _Absent)
GraphDrained = _find("langgraph.errors", "GraphDrained", _Absent)
RunControl = _find("langgraph.runtime", "RunControl", _Absent)
NodeError = _find("langgraph.errors", "NodeError")
ExecutionInfo = _find("langgraph.runtime", "ExecutionInfo")
ServerInfo = _find("langgraph.runtime", "ServerInfo")
callbacks = _find("langgraph.callbacks", "GraphCallbackHandler") and import_module(
    "langgraph.callbacks"
)
"""The module of a graph's own callbacks, or None."""
StreamToolCallHandler = _find("langgraph.pregel._tools", "StreamToolCallHandler")
DeltaChannel = _find("langgraph.channels.delta", "DeltaChannel", _Absent)
_ensure_message_ids = _find("langgraph.pregel._messages", "ensure_message_ids")
TOOL_OUTPUT_WRITER = _find("langgraph.pregel._tools", "_tool_call_writer", ContextVar("unread"))


def setting(owner: object, name: str) -> Any:
    """An attribute that older versions lack."""
    return getattr(owner, name, None)


def make(cls: Any, **arguments: Any) -> Any:
    """An instance, from those arguments that this version's class takes. None without a class."""
    return cls and cls(**{name: arguments[name] for name in _parameters(cls) & arguments.keys()})


@cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(signature(function).parameters)


def with_message_ids(channel: Any, value: Any) -> Any:
    """A write to a `DeltaChannel`, with the ids that the loop gives to any messages in it."""
    if _ensure_message_ids is None:
        return value
    writes = [("key", value)]
    if "writes" in _parameters(_ensure_message_ids):
        _ensure_message_ids({"key": channel}, writes)
    else:
        _ensure_message_ids(value)
    return writes[0][1]


_COPIES_TO_METADATA = "probe" in ensure_config({"configurable": {"probe": 1}})["metadata"]


def complete_metadata(config: dict[str, Any]) -> None:
    """The first versions also put each plain value of `configurable` into `metadata`."""
    if _COPIES_TO_METADATA:
        given: Any = {"configurable": config["configurable"], "metadata": dict(config["metadata"])}
        # In the task's context, `ensure_config` would ask for the config that is being made.
        config["metadata"].update(Context().run(ensure_config, given)["metadata"])


def task_runnable(function: Callable[..., Any]) -> Any:
    """What calls a `@task`'s function with `(args, kwargs)`, and with what it asks to be given."""
    sequence: Any = get_runnable_for_task(function)
    return sequence.steps[0]


def branch_of(writer: Any) -> BranchSpec | None:
    """The conditional edge that one of a node's writers follows."""
    owner = getattr(getattr(writer, "func", None), "__self__", None)
    return owner if isinstance(owner, BranchSpec) else None


def tool_node_classes() -> Iterator[type]:
    # Some releases of that package can't be imported beside a LangGraph that allows them.
    with suppress(ImportError):
        yield import_module("langgraph.prebuilt").ToolNode
    with suppress(PackageNotFoundError):
        # In LangChain's first releases, `create_agent` has a copy of its own.
        is_early = version("langchain").startswith("1.0.")
        if is_early and (copied := _find("langchain.tools.tool_node", "_ToolNode")):
            yield copied


def config_of_call(setup: Any) -> Any:
    """A `ToolNode` runs a call with a `ToolRuntime`, or in the first versions with a config."""
    return setup if isinstance(setup, dict) else setup.config


def with_config_of_call(setup: Any, config: Any) -> Any:
    if isinstance(setup, dict):
        return config
    changed = copy(setup)
    changed.config = config
    return changed


def join_stream(transformer: Any, factories: list[Any], more: Any, *, is_async: bool) -> None:
    """Let a transformer make streams of its own, as for a tool's output or for a subagent.

    Their readers call `more` to advance the run. `factories` make the transformers of each.
    """
    built_in = import_module("langgraph.stream.transformers")
    names = ("Values", "Messages", "Lifecycle", "Subgraph")
    mux = import_module("langgraph.stream._mux").StreamMux(is_async=is_async)
    mux._factories = [*(getattr(built_in, f"{name}Transformer") for name in names), *factories]
    mux._transformers.append(transformer)
    transformer._on_register(mux)
    (mux.bind_apump if is_async else mux.bind_pump)(more)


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
