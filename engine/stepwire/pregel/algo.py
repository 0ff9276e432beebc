"""The decisions of a superstep, with no I/O and no clock."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from stepwire.checkpoints.model import Checkpoint
from stepwire.constants import Write
from stepwire.policies import timeout_policy
from stepwire.pregel.channel_set import ChannelSet
from stepwire.pregel.tasks import Task
from stepwire.spec.tables import Tables


def prepare_next_tasks(checkpoint: Checkpoint, channels: ChannelSet) -> list[Task]:
    """The step's tasks: a push task for each `Send`, in order, then the pull tasks by name."""
    tables = channels.tables
    tasks = []
    for index, send in enumerate(channels.sends) if channels.sends else ():
        if send.node in tables.nodes:
            task = Task(tables.nodes[send.node], checkpoint, channels)
            task.index, task.arg = index, send.arg
            if send.timeout is not None:
                task.timeout = timeout_policy(send.timeout)
            tasks.append(task)
    if len(channels.unseen) == 1:
        [trigger] = channels.unseen
        pulled = tables.triggered.get(trigger, ())
    else:
        names = {node.name for name in channels.unseen for node in tables.triggered.get(name, ())}
        pulled = [tables.nodes[name] for name in sorted(names)]
    for node in pulled:
        tasks.append(Task(node, checkpoint, channels))
    return as_declared(tasks, tables) if checkpoint.source == "update" else tasks


def as_declared(tasks: Iterable[Task], tables: Tables) -> list[Task]:
    """Push tasks as they were sent, then pull tasks as their nodes were added."""
    ranks = tables.ranks
    return sorted(tasks, key=lambda task: ranks[task.node.name] if task.index is None else -1)


def writes_of(tasks: Sequence[Task]) -> Sequence[Write]:
    """The tasks' writes, pull tasks first, in an order that ignores which task finished when."""
    if len(tasks) == 1:
        return (tasks[0].handler or tasks[0]).writes or ()
    ordered = sorted([task for task in tasks if task.index is None], key=attrgetter("node.name"))
    ordered += [task for task in tasks if task.index is not None]
    return [write for task in ordered for write in (task.handler or task).writes or ()]


def apply_writes(channels: ChannelSet, writes: Iterable[Write]) -> Collection[str]:
    """End a step with its tasks' writes. Returns the channels that have a new value."""
    channels.consume()
    channels.sends = []
    updated = channels.write(writes, ends_step=True)
    if not channels.unseen:
        channels.finish(updated)
    if channels.tables.validate:
        channels.validate()
    return updated
