"""The ways to call a graph. A blocking call and its async form are one coroutine here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from stepwire.constants import INTERRUPT, Config
from stepwire.control import Interrupt
from stepwire.pregel.driver import Driver
from stepwire.pregel.listeners import Listener, mode_set
from stepwire.pregel.observed import new_driver
from stepwire.pregel.opening import open_run
from stepwire.pregel.options import STREAM_OPTIONS, BatchOptions, StreamOptions, merge_configs
from stepwire.pregel.stream_queue import StreamQueue
from stepwire.pregel.task_attempt import CURRENT, TaskConfig
from stepwire.scheduling import BoundedTaskGroup, Scheduler
from stepwire.spec.graph import GraphSpec
from stepwire.streams.formats import v1_formatter, v2_formatter

Output = TypeVar("Output")
Configs: TypeAlias = Config | Sequence[Config] | None

_BATCH_WIDTH = 512


@dataclass(frozen=True)
class GraphOutput(Generic[Output]):
    """What `invoke` returns with `version="v2"`."""

    value: Output
    interrupts: tuple[Interrupt, ...] = ()


async def invoke(
    graph: GraphSpec,
    input: Any,
    config: Config | None,
    options: StreamOptions,
    scheduler: Scheduler,
) -> Any:
    keys = graph.output_channels
    if (options.get("stream_mode") or "values") != "values":
        queue = stream_queue(graph, config, options)
        driver = prepare(graph, input, config, options, scheduler, keys, queue)
        return [event async for event in driver.stream()]
    result = await prepare(graph, input, config, options, scheduler, keys).complete()
    if options.get("version") == "v2":
        return GraphOutput(graph.as_output(result.values), result.interrupts)
    if not result.interrupts:
        return result.values
    values = result.values if isinstance(result.values, dict) else {}
    return values | {INTERRUPT: list(result.interrupts)}


async def batch(
    graph: GraphSpec,
    inputs: Sequence[Any],
    config: Configs,
    options: BatchOptions,
    scheduler: Scheduler,
) -> list[Any]:
    configs = config if isinstance(config, Sequence) else [config] * len(inputs)
    if len(configs) != len(inputs):
        raise ValueError(f"There are {len(inputs)} inputs, but {len(configs)} configs.")
    returns_errors = options.pop("return_exceptions", False)
    results: list[Any] = [None] * len(inputs)
    failed: list[int] = []

    async def run(index: int) -> None:
        try:
            results[index] = await invoke(graph, inputs[index], configs[index], options, scheduler)
        except Exception as error:
            results[index] = error
            failed.append(index)

    limit = merge_configs(graph.config, *configs[:1]).get("max_concurrency", _BATCH_WIDTH)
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


async def run_as_node(graph: GraphSpec, input: Any) -> Any:
    attempt = CURRENT.get()
    assert attempt
    # As if it were called with the node's config, which then outranks the graph's own.
    config = attempt.run.config if graph.config else None
    run = open_run(graph, input, config, {}, attempt.run.scheduler)
    return (await new_driver(run, input, graph.output_channels).complete()).values


def streaming(
    graph: GraphSpec,
    input: Any,
    config: Config | None,
    options: StreamOptions,
    scheduler: Scheduler,
) -> Driver:
    queue = stream_queue(graph, config, options)
    return prepare(graph, input, config, options, scheduler, graph.stream_channels, queue)


def stream_queue(graph: GraphSpec, config: Config | None, options: StreamOptions) -> StreamQueue:
    # A subgraph that is given its caller's config hands over its values.
    default = "values" if isinstance(config, TaskConfig) else graph.stream_mode
    modes = options.get("stream_mode") or default
    listener = Listener(mode_set(modes), options.get("subgraphs", False))
    if options.get("version") == "v2":
        return StreamQueue(listener, v2_formatter(graph.as_state))
    formatter = v1_formatter(with_mode=not isinstance(modes, str), with_ns=listener.subgraphs)
    return StreamQueue(listener, formatter)


def prepare(
    graph: GraphSpec,
    input: Any,
    config: Config | None,
    options: Mapping[str, Any],
    scheduler: Scheduler,
    keys: str | Sequence[str],
    queue: StreamQueue | None = None,
) -> Driver:
    """The driver of a run that has yet to start. `keys` are the channels that its caller sees."""
    if not STREAM_OPTIONS.issuperset(options):
        unknown = ", ".join(options.keys() - STREAM_OPTIONS)
        raise TypeError(f"Unknown argument {unknown}. Choose from {sorted(STREAM_OPTIONS)}.")
    if options.get("version", "v1") not in ("v1", "v2"):
        raise ValueError('version is "v1" or "v2". For "v3", call stream_events().')
    listeners = []
    debug = ("values", "updates") if options.get("debug", graph.debug) else ()
    if printed := options.get("print_mode") or debug:
        listeners.append(Listener(mode_set(printed), options.get("subgraphs", False)))
    if queue:
        listeners.append(queue.listener)
    run = open_run(graph, input, config, options, scheduler, listeners)
    return new_driver(run, input, options.get("output_keys") or keys, queue)
