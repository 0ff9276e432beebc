"""A node as the engine runs it, and the low-level way to build one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from stepwire.channels import LastValue
from stepwire.constants import END, START, Config, Write
from stepwire.errors import InvalidGraphError
from stepwire.policies import CachePolicy, RetryPolicy, Timeout, TimeoutPolicy, timeout_policy
from stepwire.pregel.actions import Action, action_for, referenced

if TYPE_CHECKING:
    from stepwire.pregel.graph import Pregel

Reader: TypeAlias = Callable[[dict[str, Any]], Any]
"""Makes a node's input from the channels' values."""
ResultWriter: TypeAlias = Callable[[Any], list[Write]]
"""Makes writes from what a node or a router returned."""


class Router(NamedTuple):
    """A conditional edge. It reads the state as its node's own writes leave it."""

    read: Reader
    action: Action
    write: ResultWriter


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
    handler: PregelNode | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    hidden: bool = False
    """It is plumbing, and makes no events."""
    writes_to: tuple[str, ...] = ()
    """The channels that a low-level node declares it writes."""
    is_entrypoint: bool = False
    is_inert: bool = field(init=False)
    """It runs none of the user's code."""

    def __post_init__(self) -> None:
        self.is_inert = self.hidden and not self.actions and not self.routers

    def invoke(self, input: Any, config: Config | None = None) -> Any:
        """Call the node by itself, as a unit test would, and return what it returns."""
        return self._alone().invoke([input], config)

    async def ainvoke(self, input: Any, config: Config | None = None) -> Any:
        return await self._alone().ainvoke([input], config)

    def _alone(self) -> Pregel:
        from stepwire.pregel.graph import Pregel

        node = PregelNode(
            self.name,
            triggers=(START,),
            read=lambda values: values[START][0],
            actions=self.actions,
            write=lambda result: [(END, result)],
        )
        channels: dict[str, Any] = {START: LastValue(Any), END: LastValue(Any)}
        return Pregel(
            nodes={self.name: node}, channels=channels, input_channels=START, output_channels=END
        )

    @cached_property
    def subgraph(self) -> Pregel | None:
        """The graph that the node is, or the first that its body names, if that keeps state."""
        graphs = (value for value in self._mentions if _kind(value) == "graph")
        return next((graph for graph in graphs if graph.checkpointer is not False), None)

    @cached_property
    def calls_tasks(self) -> bool:
        return self.is_entrypoint or any(_kind(value) == "task" for value in self._mentions)

    @cached_property
    def _mentions(self) -> list[Any]:
        sources = [action.source for action in self.actions]
        return sources + [value for source in sources for value in referenced(source)]


def _kind(value: Any) -> Any:
    return getattr(type(value), "__stepwire_kind__", None)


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


class NodeBuilder:
    """Builds a node of a `Pregel` graph from the channels that it listens and writes to."""

    def __init__(self) -> None:
        self._reads: str | list[str] = []
        self._outputs: list[tuple[str, Callable[[Any], Any]]] = []
        self._node = PregelNode("", (), select([]), (), lambda _: [])

    def subscribe_only(self, channel: str) -> Self:
        """Run when the channel changes, with its bare value as the input."""
        if self._reads:
            raise InvalidGraphError("subscribe_only() can't follow another subscription.")
        self._reads = channel
        return self._with(triggers=(channel,))

    def subscribe_to(self, *channels: str, read: bool = True) -> Self:
        """Run when any of the channels changes, with a dict of their values as the input."""
        self.read_from(*(channels if read else ()))
        return self._with(triggers=(*self._node.triggers, *channels))

    def read_from(self, *channels: str) -> Self:
        if isinstance(self._reads, str):
            raise InvalidGraphError("A node that used subscribe_only() can read no other channel.")
        self._reads += channels
        return self

    def do(self, node: Any) -> Self:
        return self._with(actions=(*self._node.actions, action_for(node)))

    def write_to(self, *channels: str, **values: Any) -> Self:
        """Write the result to `channels`, and to each keyword a constant or a function of it."""
        self._outputs += [(channel, lambda result: result) for channel in channels]
        self._outputs += [(channel, _as_function(value)) for channel, value in values.items()]
        return self

    def meta(self, *tags: str, **metadata: Any) -> Self:
        node = self._node
        return self._with(tags=(*node.tags, *tags), metadata={**node.metadata, **metadata})

    def add_retry_policies(self, *policies: RetryPolicy) -> Self:
        return self._with(retry=(*self._node.retry, *policies))

    def add_cache_policy(self, policy: CachePolicy) -> Self:
        return self._with(cache=policy)

    def set_timeout(self, timeout: Timeout | None) -> Self:
        return self._with(timeout=timeout_policy(timeout))

    def build(self) -> PregelNode:
        outputs = tuple(self._outputs)
        return replace(
            self._node,
            read=select(self._reads if isinstance(self._reads, str) else tuple(self._reads)),
            write=lambda result: [(channel, value_of(result)) for channel, value_of in outputs],
            writes_to=tuple(channel for channel, _ in outputs),
        )

    def _with(self, **changes: Any) -> Self:
        self._node = replace(self._node, **changes)
        return self


def _as_function(value: Any) -> Callable[[Any], Any]:
    function: Callable[[Any], Any] = value if callable(value) else lambda _: value
    return function
