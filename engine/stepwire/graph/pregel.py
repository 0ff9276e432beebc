"""A graph as its users hold it. Its methods hand its `GraphSpec` to the code that does the work."""

from __future__ import annotations

import copy
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Collection,
    Generator,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, Unpack, overload

from stepwire.cache import BaseCache
from stepwire.channels import Channel
from stepwire.constants import Config, StreamMode
from stepwire.graph import calling
from stepwire.graph.calling import Configs
from stepwire.graph.nodes import NodeBuilder, named
from stepwire.messages.forms import MessageForm
from stepwire.policies import CachePolicy, Retries
from stepwire.pregel.driver import RunResult
from stepwire.pregel.edits import StateUpdate, edit_state
from stepwire.pregel.listeners import Listener
from stepwire.pregel.observed import new_driver
from stepwire.pregel.opening import open_run
from stepwire.pregel.options import (
    BatchOptions,
    HostOptions,
    InvokeOptions,
    StreamOptions,
    merge_configs,
)
from stepwire.pregel.snapshots import StateSnapshot, read_history, read_state
from stepwire.pregel.threads import locate
from stepwire.scheduling import BLOCKING, AsyncioScheduler, iterate, run_without_loop
from stepwire.spec.actions import Action
from stepwire.spec.graph import Checkpointer, GraphSpec
from stepwire.spec.nodes import PregelNode, key_list
from stepwire.spec.tables import Tables
from stepwire.spec.writes import WriteMapper
from stepwire.tracebacks import trim_traceback

if TYPE_CHECKING:
    from stepwire.drawing import Graph
    from stepwire.store import BaseStore
    from stepwire.streams.v3 import AsyncGraphRunStream, GraphRunStream
    from stepwire.streams.v3.pipeline import Factory

T = TypeVar("T")


class _SpecField(Generic[T]):
    """An attribute that lives in the spec. Assigning it leaves runs under way with the old spec."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, graph: Pregel, owner: type | None = None) -> T:
        value: T = getattr(graph.spec, self._name)
        return value

    def __set__(self, graph: Pregel, value: T) -> None:
        changes: dict[str, Any] = {self._name: value}
        graph.spec = replace(graph.spec, **changes)


class Pregel:
    """Nodes that run in steps, and exchange values through channels.

    Most graphs come from `StateGraph.compile` or `@entrypoint`; this is what they compile to.
    """

    __stepwire_kind__ = "graph"

    name = _SpecField[str]()
    input_channels = _SpecField[str | Sequence[str]]()
    output_channels = _SpecField[str | Sequence[str]]()
    stream_channels = _SpecField[str | Sequence[str]]()
    stream_mode = _SpecField[StreamMode]()
    stream_transformers: _SpecField[Sequence[Factory]] = _SpecField()
    interrupt_before_nodes = _SpecField[Collection[str]]()
    interrupt_after_nodes = _SpecField[Collection[str]]()
    step_timeout = _SpecField[float | None]()
    checkpointer = _SpecField[Checkpointer]()
    store: _SpecField[BaseStore | None] = _SpecField()
    cache = _SpecField[BaseCache | None]()
    context_schema = _SpecField[Any]()
    config = _SpecField[Config | None]()
    debug = _SpecField[bool | None]()

    @property
    def message_form(self) -> MessageForm:
        return self.spec.message_form

    def __init__(
        self,
        *,
        nodes: Mapping[str, PregelNode | NodeBuilder],
        channels: Mapping[str, Channel],
        input_channels: str | Sequence[str],
        output_channels: str | Sequence[str],
        stream_channels: str | Sequence[str] | None = None,
        retry_policy: Retries = (),
        cache_policy: CachePolicy | None = None,
        **settings: Any,
    ) -> None:
        """`settings` give the graph's other attributes, such as `checkpointer` and `name`."""
        built = {
            name: named(node, name, retry_policy, cache_policy) for name, node in nodes.items()
        }
        self.spec = GraphSpec(
            tables=Tables(built, channels, WriteMapper(channels, {}).writes),
            input_channels=input_channels,
            output_channels=output_channels,
            stream_channels=list(channels) if stream_channels is None else stream_channels,
            **settings,
        )
        self.validate()

    # Running

    def invoke(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Any:
        """Run to the end or to a pause, and return the output with any `__interrupt__`."""
        try:
            return run_without_loop(calling.invoke(self.spec, input, config, options, BLOCKING))
        except Exception as error:
            trim_traceback(error)
            raise

    async def ainvoke(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Any:
        try:
            return await calling.invoke(self.spec, input, config, options, AsyncioScheduler())
        except Exception as error:
            trim_traceback(error)
            raise

    def batch(
        self, inputs: Sequence[Any], config: Configs = None, **options: Unpack[BatchOptions]
    ) -> list[Any]:
        """Invoke the graph on each input, side by side, with one config or with one for each."""
        return run_without_loop(calling.batch(self.spec, inputs, config, options, BLOCKING))

    async def abatch(
        self, inputs: Sequence[Any], config: Configs = None, **options: Unpack[BatchOptions]
    ) -> list[Any]:
        return await calling.batch(self.spec, inputs, config, options, AsyncioScheduler())

    def stream(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Generator[Any]:
        """Run step by step as the events are read. Closing the stream cancels the run."""
        return calling.streaming(self.spec, input, config, options, BLOCKING).blocking_stream()

    def astream(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> AsyncGenerator[Any]:
        return calling.streaming(self.spec, input, config, options, AsyncioScheduler()).stream()

    def stream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: str = "v2",
        transformers: Sequence[Factory] | None = None,
        **options: Unpack[InvokeOptions],
    ) -> GraphRunStream:
        """With `version="v3"`, a run that advances as its projections are read."""
        from stepwire.streams.v3 import GraphRunStream

        GraphRunStream.check(version, options)
        keys, factories = self.stream_channels, self._transformers(transformers)
        prepare = partial(calling.prepare, self.spec, input, config, options, BLOCKING, keys)
        return GraphRunStream.over(prepare, self.spec.as_state, factories)

    @overload
    def astream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: Literal["v2"] = "v2",
        **options: Any,
    ) -> AsyncIterator[dict[str, Any]]: ...

    @overload
    def astream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: Literal["v3"],
        transformers: Sequence[Factory] | None = None,
        **options: Unpack[InvokeOptions],
    ) -> AsyncGraphRunStream: ...

    def astream_events(
        self, input: Any, config: Config | None = None, *, version: str = "v2", **options: Any
    ) -> AsyncIterator[dict[str, Any]] | AsyncGraphRunStream:
        """The events of LangChain's callbacks, or with `version="v3"`, as `stream_events`."""
        if version == "v2":
            from stepwire.streams.callback_events import callback_events

            return callback_events(self.astream, input, config, **options)
        from stepwire.streams.v3 import AsyncGraphRunStream

        AsyncGraphRunStream.check(version, options)
        factories = self._transformers(options.pop("transformers", None))
        keys, scheduler = self.stream_channels, AsyncioScheduler()
        prepare = partial(calling.prepare, self.spec, input, config, options, scheduler, keys)
        return AsyncGraphRunStream.over(prepare, self.spec.as_state, factories)

    def _transformers(self, given: Sequence[Factory] | None) -> Sequence[Factory]:
        factories, dialect = [*self.stream_transformers, *(given or ())], self.spec.dialect
        return dialect.adapt_transformers(factories) if dialect else factories

    async def arun(
        self, input: Any, config: Config, *listeners: Listener, **options: Unpack[HostOptions]
    ) -> RunResult:
        """Run for a host, whose listeners are handed each event where it arises."""
        run = open_run(self.spec, input, config, options, AsyncioScheduler(), listeners)
        return await new_driver(run, input, self.stream_channels).complete()

    def as_action(self) -> Action:
        """How another graph runs this one as a node."""
        return Action(
            self,
            coroutine=lambda input: calling.run_as_node(self.spec, input),
            scheduler_aware=True,
        )

    # Threads

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return run_without_loop(read_state(locate(self.spec, config, BLOCKING), subgraphs))

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return await read_state(locate(self.spec, config, AsyncioScheduler()), subgraphs)

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Generator[StateSnapshot]:
        """The thread's checkpoints, of every branch, newest first."""
        return iterate(read_history(locate(self.spec, config, BLOCKING), filter, before, limit))

    def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[StateSnapshot]:
        return read_history(locate(self.spec, config, AsyncioScheduler()), filter, before, limit)

    def update_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> Config:
        """Write `values` as if `as_node` had returned them, by default the node that ran last."""
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> Config:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def bulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return run_without_loop(edit_state(locate(self.spec, config, BLOCKING), supersteps))

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return await edit_state(locate(self.spec, config, AsyncioScheduler()), supersteps)

    # What the graph is made of

    @property
    def nodes(self) -> Mapping[str, Any]:
        """Each has `invoke` and `ainvoke`, to call it by itself."""
        return self.spec.nodes

    @property
    def channels(self) -> Mapping[str, Channel]:
        return self.spec.channels

    @property
    def stream_channels_list(self) -> list[str]:
        return key_list(self.stream_channels)

    def get_name(self) -> str:
        return self.name

    def validate(self) -> Self:
        self.spec.validate()
        return self

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """The same graph with some attributes replaced, such as its checkpointer or store."""
        twin = copy.copy(self)
        twin.spec = replace(self.spec, **update or {})
        return twin

    def with_config(self, config: Config | None = None, **settings: Any) -> Self:
        return self.copy({"config": merge_configs(self.config, config, settings)})

    def clear_cache(self, nodes: Collection[str] | None = None) -> None:
        if self.cache is None:
            raise ValueError("No cache is set for this graph. Pass one to compile().")
        policies = {name: node.cache for name, node in self.spec.nodes.items() if node.cache}
        renamed = {name: policy.name for name, policy in policies.items() if policy.name}
        self.cache.clear([renamed.get(name, name) for name in nodes or self.nodes])

    async def aclear_cache(self, nodes: Collection[str] | None = None) -> None:
        self.clear_cache(nodes)

    def get_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Graph:
        """The nodes and edges, to draw. `xray` opens subgraphs: all, or so many levels."""
        from stepwire.drawing import draw

        return draw(self.spec, xray)

    async def aget_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Graph:
        return self.get_graph(xray=xray)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return self.get_graph()._repr_mimebundle_()

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Pregel]]:
        found = self.spec.subgraphs(recurse=recurse)
        return ((path, graph) for path, graph in found if namespace in (None, path))

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncGenerator[tuple[str, Pregel]]:
        for item in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield item

    def get_input_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        return self._json_schema(self.spec.input_schema, self.input_channels, "Input")

    def get_output_jsonschema(self, config: Config | None = None) -> dict[str, Any]:
        return self._json_schema(self.spec.output_schema, self.output_channels, "Output")

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        declared = self.context_schema
        return None if declared is None else self._json_schema(declared, (), "Context")

    def _json_schema(self, declared: Any, keys: str | Sequence[str], role: str) -> dict[str, Any]:
        from stepwire.json_schemas import schema_of_channels, schema_of_type

        if declared is None:
            return schema_of_channels(self.channels, keys, f"{self.name}{role}")
        return schema_of_type(declared)
