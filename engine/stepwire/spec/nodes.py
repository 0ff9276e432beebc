"""A node as the engine runs it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from stepwire.constants import Write
from stepwire.policies import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy
from stepwire.spec.actions import Action, referenced

Reader: TypeAlias = Callable[[dict[str, Any]], Any]
"""Makes a node's input from the channels' values."""
ResultWriter: TypeAlias = Callable[[Any], list[Write]]
"""Makes writes from what a node or a router returned."""


class Router(NamedTuple):
    """A conditional edge. It reads the state as its node's own writes leave it."""

    read: Reader
    action: Action
    write: ResultWriter
    sees_result: bool
    """Whether it is also shown the keys of its node's result that it would not read."""


@dataclass(eq=False)
class PregelNode:
    name: str
    triggers: tuple[str, ...]
    read: Reader
    actions: tuple[Action, ...]
    """Called in turn, each with the result of the one before."""
    write: ResultWriter
    routers: tuple[Router, ...] = ()
    retry: tuple[RetryPolicy, ...] = ()
    cache: CachePolicy | None = None
    timeout: TimeoutPolicy | None = None
    trace: TracePolicy | None = None
    handler: PregelNode | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    hidden: bool = False
    """It is plumbing, and makes no events."""
    writes_to: tuple[str, ...] = ()
    """The channels that a low-level node declares it writes."""
    is_entrypoint: bool = False
    must_store: bool = True
    """If not, a result that can't be stored is no error, and the task runs again on a resume."""
    is_inert: bool = field(init=False)
    """It runs none of the user's code."""

    def __post_init__(self) -> None:
        self.is_inert = self.hidden and not self.actions and not self.routers

    @cached_property
    def subgraph(self) -> Any:
        """The `Pregel` that the node is, or the first that its body names, if that keeps state."""
        graphs = (value for value in self._mentions if _kind(value) == "graph")
        return next((graph for graph in graphs if graph.checkpointer is not False), None)

    @property
    def is_subgraph(self) -> bool:
        return any(action.source is self.subgraph for action in self.actions[:1])

    @cached_property
    def calls_tasks(self) -> bool:
        return self.is_entrypoint or any(_kind(value) == "task" for value in self._mentions)

    @cached_property
    def _mentions(self) -> list[Any]:
        sources = [action.source for action in self.actions]
        return sources + [value for source in sources for value in referenced(source)]


def _kind(value: Any) -> Any:
    return getattr(type(value), "__stepwire_kind__", None)


def key_list(keys: str | Sequence[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def select(keys: str | Sequence[str]) -> Reader:
    """Reads one channel's value, or a dict of those channels that have one."""
    if isinstance(keys, str):
        return lambda values: values.get(keys)

    order = dict.fromkeys(keys)

    def read(values: dict[str, Any]) -> dict[str, Any]:
        if len(values) == len(order) and len(selected := order | values) == len(order):
            return selected
        return {key: values[key] for key in keys if key in values}

    return read
