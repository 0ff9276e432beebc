"""What a graph is made of, and what it can say about itself without running."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, cast

from stepwire.cache import BaseCache
from stepwire.checkpoints.saver import BaseCheckpointSaver
from stepwire.constants import NS_SEPARATOR, Config, StreamMode
from stepwire.errors import InvalidGraphError
from stepwire.policies import CachePolicy, Retries, retry_policies
from stepwire.pregel.commands import WriteMapper
from stepwire.pregel.nodes import NodeBuilder, PregelNode
from stepwire.pregel.options import merge_configs
from stepwire.pregel.tables import Channel, Tables

if TYPE_CHECKING:
    from stepwire.drawing import Graph
    from stepwire.pregel.graph import Pregel
    from stepwire.store import BaseStore

Checkpointer = BaseCheckpointSaver | bool | None


class Structure:
    __stepwire_kind__ = "graph"

    def __init__(
        self,
        *,
        nodes: Mapping[str, PregelNode | NodeBuilder],
        channels: Mapping[str, Channel],
        input_channels: str | Sequence[str],
        output_channels: str | Sequence[str],
        stream_channels: str | Sequence[str] | None = None,
        stream_mode: StreamMode = "values",
        interrupt_before_nodes: Collection[str] = (),
        interrupt_after_nodes: Collection[str] = (),
        step_timeout: float | None = None,
        checkpointer: Checkpointer = None,
        store: BaseStore | None = None,
        cache: BaseCache | None = None,
        retry_policy: Retries = (),
        cache_policy: CachePolicy | None = None,
        context_schema: Any = None,
        config: Config | None = None,
        debug: bool | None = None,
        name: str = "LangGraph",
    ) -> None:
        self.nodes = {
            key: _named(node, key, retry_policy, cache_policy) for key, node in nodes.items()
        }
        self.channels = channels
        self.input_channels = input_channels
        self.output_channels = output_channels
        self.stream_channels = list(channels) if stream_channels is None else stream_channels
        self.stream_mode = stream_mode
        self.interrupt_before_nodes = interrupt_before_nodes
        self.interrupt_after_nodes = interrupt_after_nodes
        self.step_timeout = step_timeout
        self.checkpointer = checkpointer
        self.store = store
        self.cache = cache
        self.context_schema = context_schema
        self.config = config
        self.debug = debug
        self.name = name
        self.tables = self._build_tables()
        self.validate()

    def clear_cache(self, nodes: Collection[str] | None = None) -> None:
        if self.cache is None:
            raise ValueError("No cache is set for this graph. Pass one to compile().")
        self.cache.clear(nodes or self.nodes)

    async def aclear_cache(self, nodes: Collection[str] | None = None) -> None:
        self.clear_cache(nodes)

    @property
    def stream_channels_list(self) -> list[str]:
        return _listed(self.stream_channels)

    def get_name(self) -> str:
        return self.name

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """The same graph with some attributes replaced, such as its checkpointer or store."""
        twin = copy.copy(self)
        vars(twin).update(update or {})
        return twin

    def with_config(self, config: Config | None = None, **settings: Any) -> Self:
        return self.copy({"config": merge_configs(self.config, config, settings)})

    def get_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Graph:
        """The nodes and edges, to draw. `xray` opens subgraphs: all, or so many levels."""
        from stepwire.drawing import draw

        return draw(cast("Pregel", self), xray)

    async def aget_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Graph:
        return self.get_graph(xray=xray)

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Pregel]]:
        for name, node in self.nodes.items():
            if node.subgraph is None or node.subgraph is self:
                continue
            inner = node.subgraph.get_subgraphs(recurse=True) if recurse else ()
            found = [(f"{name}{NS_SEPARATOR}{path}", graph) for path, graph in inner]
            for path, graph in [(name, node.subgraph), *found]:
                if namespace in (None, path):
                    yield path, graph

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncGenerator[tuple[str, Pregel]]:
        for item in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield item

    def get_input_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        return self._json_schema("input", self.input_channels)

    def get_output_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        return self._json_schema("output", self.output_channels)

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        from stepwire.json_schemas import schema_of_type

        return None if self.context_schema is None else schema_of_type(self.context_schema)

    def validate(self) -> Self:
        if not isinstance(self.checkpointer, Checkpointer):
            raise TypeError(
                f"Invalid checkpointer {type(self.checkpointer)}: pass one of Stepwire's savers, "
                "such as stepwire.InMemorySaver(), or True or False for a subgraph."
            )
        for keys in (self.input_channels, self.output_channels, self.stream_channels):
            for key in _listed(keys):
                if key not in self.channels:
                    raise InvalidGraphError(f"Channel {key!r} is not among the graph's `channels`.")
        for breakpoints in (self.interrupt_before_nodes, self.interrupt_after_nodes):
            for name in () if breakpoints == "*" else breakpoints:
                if name not in self.nodes:
                    raise InvalidGraphError(
                        f"Interrupt node `{name}` not found. Add the node, or drop the breakpoint."
                    )
        return self

    # What a subclass may refine

    def _build_tables(self) -> Tables:
        return Tables(self.nodes, self.channels, WriteMapper(self.channels, {}).writes)

    def _typed(self, values: Any, *, output: bool) -> Any:
        """Values as an instance of the state's or the output's class, for `version="v2"`."""
        return values

    def _json_schema(self, role: str, keys: str | Sequence[str]) -> dict[str, Any]:
        from stepwire.json_schemas import schema_of_channels

        return schema_of_channels(self.channels, keys, f"{self.name}{role.title()}")


def _listed(keys: str | Sequence[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def _named(
    node: PregelNode | NodeBuilder, name: str, retries: Retries, cache: CachePolicy | None
) -> PregelNode:
    node = node.build() if isinstance(node, NodeBuilder) else node
    if node.name == name and not retries and not cache:
        return node
    return replace(
        node, name=name, retry=node.retry or retry_policies(retries), cache=node.cache or cache
    )
