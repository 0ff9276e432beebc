"""A runnable graph. A blocking method and its async form are one coroutine on two schedulers."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

from stepwire.cache import BaseCache
from stepwire.checkpoints.reader import ThreadReader
from stepwire.checkpoints.saver import BaseCheckpointSaver, Span
from stepwire.constants import ID_SEPARATOR, INTERRUPT, NS_SEPARATOR, Config, StreamMode
from stepwire.control import Interrupt
from stepwire.errors import InvalidGraphError
from stepwire.policies import CachePolicy, Retries, retry_policies
from stepwire.pregel.actions import Action
from stepwire.pregel.commands import Translator
from stepwire.pregel.context import RunContext
from stepwire.pregel.edits import StateUpdate, edit_state
from stepwire.pregel.nodes import NodeBuilder, PregelNode
from stepwire.pregel.options import (
    STREAM_OPTIONS,
    HostOptions,
    RunOptions,
    StreamOptions,
    merge_configs,
)
from stepwire.pregel.run import Run, RunResult
from stepwire.pregel.scope import CURRENT
from stepwire.pregel.snapshots import StateSnapshot, read_history, read_state
from stepwire.pregel.tables import Channel, Tables
from stepwire.scheduling import BLOCKING, AsyncioScheduler, Scheduler, finish, isolated, iterate
from stepwire.store import BaseStore
from stepwire.streams.listeners import Listener, Shape, mode_set, v1_shape, v2_shape
from stepwire.streams.observed import new_run
from stepwire.streams.v3 import AsyncGraphRunStream, GraphRunStream
from stepwire.tracebacks import trim_traceback

if TYPE_CHECKING:
    from stepwire.drawing import Graph

Output = TypeVar("Output")
Checkpointer = BaseCheckpointSaver | bool | None


@dataclass(frozen=True)
class GraphOutput(Generic[Output]):
    """What `invoke` returns with `version="v2"`."""

    value: Output
    interrupts: tuple[Interrupt, ...] = ()


class Pregel:
    """Nodes that run in steps, and exchange values through channels.

    Most graphs come from `StateGraph.compile` or `@entrypoint`; this is what they compile to.
    """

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
        self.interrupt_before = interrupt_before_nodes
        self.interrupt_after = interrupt_after_nodes
        self.step_timeout = step_timeout
        self.checkpointer = checkpointer
        self.store = store
        self.cache = cache
        self.context_schema = context_schema
        self.config = config
        self.debug = debug
        self.name = name
        self.tables = self._build_tables()
        self._validate()

    # Running

    def invoke(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Any:
        """Run to the end or to a pause, and return the output with any `__interrupt__`."""
        try:
            return finish(self._invoke(input, config, options, BLOCKING))
        except Exception as error:
            trim_traceback(error)
            raise

    async def ainvoke(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Any:
        try:
            return await self._invoke(input, config, options, AsyncioScheduler())
        except Exception as error:
            trim_traceback(error)
            raise

    def stream(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Generator[Any]:
        """Run step by step as the events are read. Closing the stream cancels the run."""
        return iterate(self._stream(input, config, options, BLOCKING))

    def astream(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> AsyncGenerator[Any]:
        return self._stream(input, config, options, AsyncioScheduler())

    def stream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: str = "v2",
        **options: Unpack[RunOptions],
    ) -> GraphRunStream:
        """With `version="v3"`, a run that advances as its projections are read."""
        GraphRunStream.check(version, options)
        run = self._prepare(input, config, options, BLOCKING, self.stream_channels)
        return GraphRunStream.over(run, self._v2_shape())

    def astream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: str = "v2",
        **options: Unpack[RunOptions],
    ) -> AsyncGraphRunStream:
        AsyncGraphRunStream.check(version, options)
        run = self._prepare(input, config, options, AsyncioScheduler(), self.stream_channels)
        return AsyncGraphRunStream.over(run, self._v2_shape())

    async def arun(
        self, input: Any, config: Config, listener: Listener, **options: Unpack[HostOptions]
    ) -> RunResult:
        """Run for a host, which is handed each event where it arises and needn't ask for it."""
        run = new_run(
            RunContext(self, config, options, AsyncioScheduler()), input, self.stream_channels
        )
        run.context.listen(listener)
        return await run.complete()

    def as_action(self) -> Action:
        """How another graph runs this one as a node."""

        async def run_as_node(input: Any) -> Any:
            scope = CURRENT.get()
            assert scope
            context = RunContext(self, None, {}, scope.run.scheduler)
            return (await new_run(context, input, self.output_channels).complete()).values

        return Action(self, coroutine=run_as_node, portable=True)

    # State

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return finish(read_state(*self._locate(config, BLOCKING), subgraphs=subgraphs))

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return await read_state(*self._locate(config, AsyncioScheduler()), subgraphs=subgraphs)

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Generator[StateSnapshot]:
        """The thread's checkpoints, of every branch, newest first."""
        return iterate(self._history(config, filter, before, limit, BLOCKING))

    def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[StateSnapshot]:
        return self._history(config, filter, before, limit, AsyncioScheduler())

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
        return finish(self._edit(config, supersteps, BLOCKING))

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return await self._edit(config, supersteps, AsyncioScheduler())

    def clear_cache(self, nodes: Collection[str] | None = None) -> None:
        if self.cache is None:
            raise ValueError("No cache is set for this graph. Pass one to compile().")
        self.cache.clear(nodes or self.nodes)

    async def aclear_cache(self, nodes: Collection[str] | None = None) -> None:
        self.clear_cache(nodes)

    # Structure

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

        return draw(self, xray)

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

    # What a subclass may refine

    def _build_tables(self) -> Tables:
        return Tables(self.nodes, self.channels, Translator(self.channels, {}))

    def _typed(self, values: Any, *, output: bool) -> Any:
        """Values as an instance of the state's or the output's class, for `version="v2"`."""
        return values

    def _json_schema(self, role: str, keys: str | Sequence[str]) -> dict[str, Any]:
        from stepwire.json_schemas import schema_of_channels

        return schema_of_channels(self.channels, keys, f"{self.name}{role.title()}")

    # The one implementation of each pair of methods

    async def _invoke(
        self, input: Any, config: Config | None, options: StreamOptions, scheduler: Scheduler
    ) -> Any:
        run = self._prepare(input, config, options, scheduler, self.output_channels)
        if (modes := options.get("stream_mode") or "values") != "values":
            return [event async for event in run.stream(*self._listener(modes, options))]
        result = await run.complete()
        if options.get("version") == "v2":
            return GraphOutput(self._typed(result.values, output=True), result.interrupts)
        if not result.interrupts:
            return result.values
        values = result.values if isinstance(result.values, dict) else {}
        return values | {INTERRUPT: list(result.interrupts)}

    def _stream(
        self, input: Any, config: Config | None, options: StreamOptions, scheduler: Scheduler
    ) -> AsyncGenerator[Any]:
        run = self._prepare(input, config, options, scheduler, self.stream_channels)
        default = "values" if run.context.caller else self.stream_mode
        return run.stream(*self._listener(options.get("stream_mode") or default, options))

    def _prepare(
        self,
        input: Any,
        config: Config | None,
        options: Mapping[str, Any],
        scheduler: Scheduler,
        keys: str | Sequence[str],
    ) -> Run:
        if not STREAM_OPTIONS.issuperset(options):
            unknown = ", ".join(options.keys() - STREAM_OPTIONS)
            raise TypeError(f"Unknown argument {unknown}. Choose from {sorted(STREAM_OPTIONS)}.")
        if options.get("version", "v1") not in ("v1", "v2"):
            raise ValueError('version is "v1" or "v2". For "v3", call stream_events().')
        context = RunContext(self, config, options, scheduler)
        debug = ("values", "updates") if options.get("debug", self.debug) else ()
        if printed := options.get("print_mode") or debug:
            context.listen(Listener(mode_set(printed), options.get("subgraphs", False)))
        return new_run(context, input, options.get("output_keys") or keys)

    def _listener(
        self, modes: str | Sequence[str], options: StreamOptions
    ) -> tuple[Listener, Shape]:
        listener = Listener(mode_set(modes), options.get("subgraphs", False))
        if options.get("version") == "v2":
            return listener, self._v2_shape()
        return listener, v1_shape(with_mode=not isinstance(modes, str), with_ns=listener.subgraphs)

    def _v2_shape(self) -> Shape:
        return v2_shape(lambda values: self._typed(values, output=False))

    def _history(
        self,
        config: Config,
        wanted: Mapping[str, Any] | None,
        before: Config | None,
        limit: int | None,
        scheduler: Scheduler,
    ) -> AsyncGenerator[StateSnapshot]:
        graph, thread, config = self._locate(config, scheduler)
        address = config["configurable"]
        named = address.get("checkpoint_id")
        span = Span(address.get("checkpoint_ns") or "", named, named, limit)
        before_id = before["configurable"]["checkpoint_id"] if before else None
        return read_history(graph, thread, span, wanted or {}, before_id)

    async def _edit(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]], scheduler: Scheduler
    ) -> Config:
        graph, thread, config = self._locate(config, scheduler)

        async def edit() -> Config:
            CURRENT.set(None)
            host = graph.copy({"checkpointer": thread.saver, "store": self.store})
            return await edit_state(RunContext(host, config, {}, scheduler), thread, supersteps)

        return await isolated(edit())

    def _locate(self, config: Config, scheduler: Scheduler) -> tuple[Pregel, ThreadReader, Config]:
        """The graph or subgraph that a config addresses, and its thread."""
        if not isinstance(self.checkpointer, BaseCheckpointSaver):
            raise ValueError("No checkpointer set: pass one to compile() to keep a thread's state.")
        config = merge_configs(self.config, config)
        address = config["configurable"]
        if address.get("thread_id") is None:
            raise ValueError('The config names no thread: pass {"configurable": {"thread_id": …}}.')
        graph: Pregel = self
        for part in (address.get("checkpoint_ns") or "").split(NS_SEPARATOR):
            if part and not part.isdigit():
                node = graph.nodes.get(part.partition(ID_SEPARATOR)[0])
                if node is None or node.subgraph is None:
                    raise ValueError(f"Subgraph {part!r} not found in {graph.name!r}.")
                graph = node.subgraph
        return graph, ThreadReader(self.checkpointer, str(address["thread_id"]), scheduler), config

    def _validate(self) -> None:
        if not isinstance(self.checkpointer, Checkpointer):
            raise TypeError(
                f"Invalid checkpointer {type(self.checkpointer)}: pass one of Stepwire's savers, "
                "such as stepwire.InMemorySaver(), or True or False for a subgraph."
            )
        for keys in (self.input_channels, self.output_channels, self.stream_channels):
            for key in [keys] if isinstance(keys, str) else keys:
                if key not in self.channels:
                    raise InvalidGraphError(f"Channel {key!r} is not among the graph's `channels`.")
        for breakpoints in (self.interrupt_before, self.interrupt_after):
            for name in () if breakpoints == "*" else breakpoints:
                if name not in self.nodes:
                    raise InvalidGraphError(
                        f"Interrupt node `{name}` not found. Add the node, or drop the breakpoint."
                    )


def _named(
    node: PregelNode | NodeBuilder, name: str, retries: Retries, cache: CachePolicy | None
) -> PregelNode:
    node = node.build() if isinstance(node, NodeBuilder) else node
    return replace(
        node, name=name, retry=node.retry or retry_policies(retries), cache=node.cache or cache
    )
