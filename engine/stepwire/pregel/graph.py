"""A runnable graph. A blocking method and its async form are one coroutine on two schedulers."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack

from stepwire.constants import INTERRUPT, Config
from stepwire.control import Interrupt
from stepwire.pregel.actions import Action
from stepwire.pregel.context import RunContext
from stepwire.pregel.options import (
    STREAM_OPTIONS,
    BatchOptions,
    HostOptions,
    InvokeOptions,
    StreamOptions,
    merge_configs,
)
from stepwire.pregel.run import Driver, RunResult
from stepwire.pregel.stream_queue import StreamQueue
from stepwire.pregel.task_attempt import CURRENT, TaskConfig
from stepwire.pregel.threads import ThreadAccess
from stepwire.scheduling import (
    BLOCKING,
    AsyncioScheduler,
    BoundedTaskGroup,
    Scheduler,
    run_without_loop,
)
from stepwire.streams.listeners import (
    EventFormatter,
    Listener,
    mode_set,
    v1_formatter,
    v2_formatter,
)
from stepwire.streams.observed import new_driver
from stepwire.tracebacks import trim_traceback

if TYPE_CHECKING:
    from stepwire.streams.v3 import AsyncGraphRunStream, GraphRunStream

Output = TypeVar("Output")
Configs = Config | Sequence[Config] | None

_BATCH_WIDTH = 512


@dataclass(frozen=True)
class GraphOutput(Generic[Output]):
    """What `invoke` returns with `version="v2"`."""

    value: Output
    interrupts: tuple[Interrupt, ...] = ()


class Pregel(ThreadAccess):
    """Nodes that run in steps, and exchange values through channels.

    Most graphs come from `StateGraph.compile` or `@entrypoint`; this is what they compile to.
    """

    def invoke(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Any:
        """Run to the end or to a pause, and return the output with any `__interrupt__`."""
        try:
            return run_without_loop(self._invoke(input, config, options, BLOCKING))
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

    def batch(
        self, inputs: Sequence[Any], config: Configs = None, **options: Unpack[BatchOptions]
    ) -> list[Any]:
        """Invoke the graph on each input, side by side, with one config or with one for each."""
        return run_without_loop(self._batch(inputs, config, options, BLOCKING))

    async def abatch(
        self, inputs: Sequence[Any], config: Configs = None, **options: Unpack[BatchOptions]
    ) -> list[Any]:
        return await self._batch(inputs, config, options, AsyncioScheduler())

    def stream(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Generator[Any]:
        """Run step by step as the events are read. Closing the stream cancels the run."""
        driver = self._prepare(input, config, options, BLOCKING, self.stream_channels)
        return driver.blocking_stream(self._stream_queue(self._default_mode(config), options))

    def astream(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> AsyncGenerator[Any]:
        driver = self._prepare(input, config, options, AsyncioScheduler(), self.stream_channels)
        return driver.stream(self._stream_queue(self._default_mode(config), options))

    def stream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: str = "v2",
        **options: Unpack[InvokeOptions],
    ) -> GraphRunStream:
        """With `version="v3"`, a run that advances as its projections are read."""
        from stepwire.streams.v3 import GraphRunStream

        GraphRunStream.check(version, options)
        driver = self._prepare(input, config, options, BLOCKING, self.stream_channels)
        return GraphRunStream.over(driver, self._v2_formatter())

    def astream_events(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: str = "v2",
        **options: Unpack[InvokeOptions],
    ) -> AsyncGraphRunStream:
        from stepwire.streams.v3 import AsyncGraphRunStream

        AsyncGraphRunStream.check(version, options)
        driver = self._prepare(input, config, options, AsyncioScheduler(), self.stream_channels)
        return AsyncGraphRunStream.over(driver, self._v2_formatter())

    async def arun(
        self, input: Any, config: Config, *listeners: Listener, **options: Unpack[HostOptions]
    ) -> RunResult:
        """Run for a host, whose listeners are handed each event where it arises."""
        context = RunContext(self, config, options, AsyncioScheduler())
        for listener in listeners:
            context.listen(listener)
        return await new_driver(context, input, self.stream_channels).complete()

    def as_action(self) -> Action:
        """How another graph runs this one as a node."""

        async def run_as_node(input: Any) -> Any:
            attempt = CURRENT.get()
            assert attempt
            # As if it were called with the node's config, which then outranks the graph's own.
            config = attempt.run.config if self.config else None
            context = RunContext(self, config, {}, attempt.run.scheduler)
            return (await new_driver(context, input, self.output_channels).complete()).values

        return Action(self, coroutine=run_as_node, scheduler_aware=True)

    async def _invoke(
        self, input: Any, config: Config | None, options: StreamOptions, scheduler: Scheduler
    ) -> Any:
        driver = self._prepare(input, config, options, scheduler, self.output_channels)
        if (options.get("stream_mode") or "values") != "values":
            return [event async for event in driver.stream(self._stream_queue("values", options))]
        result = await driver.complete()
        if options.get("version") == "v2":
            return GraphOutput(self._typed(result.values, output=True), result.interrupts)
        if not result.interrupts:
            return result.values
        values = result.values if isinstance(result.values, dict) else {}
        return values | {INTERRUPT: list(result.interrupts)}

    async def _batch(
        self, inputs: Sequence[Any], config: Configs, options: BatchOptions, scheduler: Scheduler
    ) -> list[Any]:
        configs = config if isinstance(config, Sequence) else [config] * len(inputs)
        if len(configs) != len(inputs):
            raise ValueError(f"There are {len(inputs)} inputs, but {len(configs)} configs.")
        returns_errors = options.pop("return_exceptions", False)
        results: list[Any] = [None] * len(inputs)
        failed: list[int] = []

        async def run(index: int) -> None:
            try:
                results[index] = await self._invoke(
                    inputs[index], configs[index], options, scheduler
                )
            except Exception as error:
                results[index] = error
                failed.append(index)

        limit = merge_configs(self.config, *configs[:1]).get("max_concurrency", _BATCH_WIDTH)
        # A limit below 1 is refused by each call.
        group = BoundedTaskGroup(scheduler, max(limit, 1), scheduler.signal())
        try:
            group.add_each(run, range(len(inputs)))
            await group.wait()
        finally:
            await group.stop()
        if failed and not returns_errors:
            raise results[min(failed)]
        return results

    def _prepare(
        self,
        input: Any,
        config: Config | None,
        options: Mapping[str, Any],
        scheduler: Scheduler,
        keys: str | Sequence[str],
    ) -> Driver:
        if not STREAM_OPTIONS.issuperset(options):
            unknown = ", ".join(options.keys() - STREAM_OPTIONS)
            raise TypeError(f"Unknown argument {unknown}. Choose from {sorted(STREAM_OPTIONS)}.")
        if options.get("version", "v1") not in ("v1", "v2"):
            raise ValueError('version is "v1" or "v2". For "v3", call stream_events().')
        context = RunContext(self, config, options, scheduler)
        debug = ("values", "updates") if options.get("debug", self.debug) else ()
        if printed := options.get("print_mode") or debug:
            context.listen(Listener(mode_set(printed), options.get("subgraphs", False)))
        return new_driver(context, input, options.get("output_keys") or keys)

    def _default_mode(self, config: Config | None) -> str:
        """A subgraph that is given its caller's config hands over its values."""
        return "values" if isinstance(config, TaskConfig) else self.stream_mode

    def _stream_queue(self, default: str, options: StreamOptions) -> StreamQueue:
        modes = options.get("stream_mode") or default
        listener = Listener(mode_set(modes), options.get("subgraphs", False))
        if options.get("version") == "v2":
            return StreamQueue(listener, self._v2_formatter())
        formatter = v1_formatter(with_mode=not isinstance(modes, str), with_ns=listener.subgraphs)
        return StreamQueue(listener, formatter)

    def _v2_formatter(self) -> EventFormatter:
        return v2_formatter(lambda values: self._typed(values, output=False))
