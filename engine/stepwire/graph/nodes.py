"""A node as users hold it, and the low-level way to build one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from stepwire.channels import Channel, LastValue
from stepwire.constants import END, START, Config
from stepwire.errors import InvalidGraphError
from stepwire.graph import calling
from stepwire.policies import (
    CachePolicy,
    Retries,
    RetryPolicy,
    Timeout,
    retry_policies,
    timeout_policy,
)
from stepwire.scheduling import BLOCKING, AsyncioScheduler, run_without_loop
from stepwire.spec.actions import Action, action_for
from stepwire.spec.generators import as_node
from stepwire.spec.graph import GraphSpec
from stepwire.spec.nodes import PregelNode, select
from stepwire.spec.tables import Tables


class RunnableNode(PregelNode):
    def invoke(self, input: Any, config: Config | None = None) -> Any:
        """Call the node by itself, as a unit test would, and return what it returns."""
        graph = lone_node(self.name, self.actions, input)
        return run_without_loop(calling.invoke(graph, True, config, {}, BLOCKING))

    async def ainvoke(self, input: Any, config: Config | None = None) -> Any:
        graph = lone_node(self.name, self.actions, input)
        return await calling.invoke(graph, True, config, {}, AsyncioScheduler())


def lone_node(name: str, actions: tuple[Action, ...], input: Any) -> GraphSpec:
    """A graph whose one node is given `input` as it is, whatever the graph is called with."""
    node = PregelNode(name, (START,), lambda _: input, actions, lambda result: [(END, result)])
    channels: dict[str, Channel] = {START: LastValue(Any), END: LastValue(Any)}
    return GraphSpec(
        tables=Tables({name: node}, channels, lambda _: []),
        input_channels=START,
        output_channels=END,
        stream_channels=END,
    )


def named(
    node: PregelNode | NodeBuilder, name: str, retries: Retries, cache: CachePolicy | None
) -> PregelNode:
    """A node under its name in a graph, with the graph's policies where it has none."""
    node = node.build() if isinstance(node, NodeBuilder) else node
    return replace(
        node, name=name, retry=node.retry or retry_policies(retries), cache=node.cache or cache
    )


class NodeBuilder:
    """Builds a node of a `Pregel` graph from the channels that it listens and writes to."""

    def __init__(self) -> None:
        self._reads: str | list[str] = []
        self._outputs: list[tuple[str, Callable[[Any], Any]]] = []
        self._node = RunnableNode("", (), select([]), (), lambda _: [])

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
        return self._with(actions=(*self._node.actions, as_node(action_for(node))))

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

    def build(self) -> RunnableNode:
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
