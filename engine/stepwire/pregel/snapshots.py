"""A thread's state at a checkpoint, as its callers see it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from stepwire.checkpoints.ids import created_at
from stepwire.checkpoints.model import Checkpoint, Provenance
from stepwire.checkpoints.reader import StoredCheckpoint
from stepwire.checkpoints.saver import Span
from stepwire.constants import NS_SEPARATOR, Config, Write
from stepwire.control import Interrupt
from stepwire.pregel.algo import as_declared
from stepwire.pregel.loop_state import LoopState
from stepwire.pregel.options import checkpoint_config
from stepwire.pregel.stand_ins import fits, stand_in
from stepwire.pregel.tasks import Task
from stepwire.pregel.threads import Address
from stepwire.pregel.winding_up import with_results
from stepwire.spec.nodes import select

_HISTORY_PAGE = 256


class PregelTask(NamedTuple):
    id: str
    name: str
    path: tuple[Any, ...]
    error: str | None = None
    interrupts: tuple[Interrupt, ...] = ()
    state: StateSnapshot | Config | None = None
    """For a subgraph: the config that names its state, or with `subgraphs=True` that state."""
    result: Any = None


class StateSnapshot(NamedTuple):
    values: Any
    next: tuple[str, ...]
    config: Config
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: Config | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]


async def read_state(address: Address, subgraphs: bool) -> StateSnapshot:
    """The named checkpoint as it was stored, or the latest with its finished tasks' writes."""
    (root, thread, config), ns, named = address, address.ns, address.checkpoint_id
    stored = await (thread.named(ns, named) if named else thread.latest(ns))
    if stored is None:
        if address.graph is None:
            raise address.no_such_subgraph()
        config = (
            config | {"configurable": config["configurable"] | {"checkpoint_ns": ns}}
            if ns
            else config
        )
        return StateSnapshot({}, (), config, None, None, None, (), ())
    state = _snapshot(address, stored, current=not named)
    if not subgraphs:
        return state
    tasks = []
    for task in state.tasks:
        if isinstance(task.state, dict):
            below = await read_state(Address(root, thread, task.state), subgraphs=True)
            tasks.append(task._replace(state=below))
        else:
            tasks.append(task)
    return state._replace(tasks=tuple(tasks))


async def read_history(
    address: Address, wanted: Mapping[str, Any] | None, older_than: Config | None, limit: int | None
) -> AsyncGenerator[StateSnapshot]:
    """The checkpoints whose metadata has the `wanted` items, newest first."""
    thread, remaining = address.thread, limit
    span = Span(address.ns, address.checkpoint_id, address.checkpoint_id)
    before = older_than["configurable"]["checkpoint_id"] if older_than else None
    while remaining is None or remaining > 0:
        size = _HISTORY_PAGE if wanted or remaining is None else min(remaining, _HISTORY_PAGE)
        page = await thread.read(span._replace(newest=before or span.newest, limit=size + 1))
        if not page and address.graph is None and not before:
            raise address.no_such_subgraph()
        for stored in page:
            if stored.checkpoint.id == before or remaining == 0:
                continue
            if wanted:
                metadata = checkpoint_metadata(stored.checkpoint, stored.provenance)
                if any(metadata.get(key) != value for key, value in wanted.items()):
                    continue
            yield _snapshot(address, stored, current=False)
            remaining = None if remaining is None else remaining - 1
        if len(page) <= size:
            return
        before = page[-1].checkpoint.id


def checkpoint_metadata(point: Checkpoint, provenance: Provenance) -> dict[str, Any]:
    built_in = {"source": point.source, "step": point.step, "parents": provenance.parents}
    return built_in | {
        key: value for key, value in provenance.metadata.items() if key not in built_in
    }


def describe_task(
    loop_state: LoopState, task: Task, keys: str | Sequence[str], thread_id: str | None, ns: str
) -> PregelTask:
    node, outcome, last = (
        task.node,
        loop_state.outcomes.get(task.slot),
        loop_state.last_outcome(task),
    )
    result = state = None
    if outcome and outcome.status == "done":
        result = (
            dict(outcome.writes).get(keys)
            if isinstance(keys, str)
            else task_result(outcome.writes, keys)
        )
    if node.subgraph:
        below = _subgraph_ns(task.ns_below(ns), (outcome and outcome.paused_at) or ())
        state = {"configurable": {"thread_id": thread_id, "checkpoint_ns": below}}
    interrupts = tuple(last.interrupts) if last else ()
    error = outcome.error if outcome else None
    return PregelTask(task.id, node.name, task.path, error, interrupts, state, result)


def task_result(writes: Iterable[Write], keys: Collection[str]) -> dict[str, Any]:
    written: dict[str, list[Any]] = {}
    for name, value in writes:
        if name in keys:
            written.setdefault(name, []).append(value)
    return {
        name: values[0] if len(values) == 1 else {"$writes": values}
        for name, values in written.items()
    }


def _created_at(point: Checkpoint) -> str:
    if point.adopted and point.adopted.checkpoint_id == point.id:
        return point.adopted.created_at
    return created_at(point.id).isoformat()


def _subgraph_ns(first: str, paused: Collection[str]) -> str:
    """That of a task's first subgraph call, unless another of its calls is the one that waits."""
    later = (ns for ns in sorted(paused) if ns.removeprefix(first + NS_SEPARATOR).isdigit())
    return first if first in paused else next(later, first)


def _snapshot(address: Address, stored: StoredCheckpoint, *, current: bool) -> StateSnapshot:
    graph = declared = address.graph
    if graph is None or not (address.root.at(stored.ns, surely=True) or fits(graph, stored)):
        graph = stand_in(stored)
    loop_state, thread_id = LoopState(graph.tables, stored), address.thread.thread_id
    point, provenance = stored.checkpoint, stored.provenance
    listed, keys = as_declared(loop_state.plan(), graph.tables), graph.stream_channels
    tasks = [describe_task(loop_state, task, keys, thread_id, stored.ns) for task in listed]
    channels, finished = loop_state.channels, set()
    if current and loop_state.outcomes:
        for index, task in enumerate(listed):
            tasks[index] = tasks[index]._replace(interrupts=loop_state.open_interrupts(task))
        if graph is declared:  # Applying the results takes its reducers.
            channels = with_results(loop_state)
        finished = {slot for slot, item in loop_state.outcomes.items() if item.status == "done"}

    def config(checkpoint_id: str) -> Config:
        return checkpoint_config(thread_id, stored.ns, checkpoint_id, provenance.parents)

    return StateSnapshot(
        values=select(keys)(channels.values),
        next=tuple(task.node.name for task in listed if task.slot not in finished),
        config=config(point.id),
        metadata=checkpoint_metadata(point, provenance),
        created_at=_created_at(point),
        parent_config=config(point.parent_id) if point.parent_id else None,
        tasks=tuple(tasks),
        interrupts=tuple(item for task in tasks for item in task.interrupts),
    )
