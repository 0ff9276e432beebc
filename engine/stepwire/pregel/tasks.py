"""One node's work in one step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from stepwire.checkpoints import ids
from stepwire.checkpoints.adopted import Adopted, path_text
from stepwire.checkpoints.model import Checkpoint
from stepwire.constants import ID_SEPARATOR, MISSING, NS_SEPARATOR, PULL, PUSH, Write
from stepwire.control import Interrupt
from stepwire.pregel.channel_set import ChannelSet
from stepwire.spec.nodes import PregelNode


class Task:
    """A pull task reads its input from the channels. A push task has an `index` and an `arg`.

    A task has ended once it has `writes` or an `error`; a pause is an error of the signal kind.
    """

    asked: Sequence[Interrupt] = ()
    """The questions at which it paused before."""

    def __init__(self, node: PregelNode, checkpoint: Checkpoint, channels: ChannelSet) -> None:
        self.node = node
        self.checkpoint = checkpoint
        self.channels = channels
        self.index: int | None = None
        self.arg: Any = MISSING
        self.timeout = node.timeout
        self.parent: Task | None = None
        """The task that called this one, or whose failure it handles."""
        self.handler: Task | None = None
        self.writes: list[Write] | None = None
        self.error: BaseException | None = None
        self.alone = False
        """Whether it is the step's only task."""
        self.cached = False
        self.repeated = False
        """Whether it may have run before, so that its subgraphs may have checkpoints."""
        self._id: str | None = None

    @property
    def slot(self) -> str:
        """What tells it from the other tasks of its step. Its outcome is stored under this."""
        segment = f":{self.node.name}" if self.index is None else f"{self.index}:{self.node.name}"
        return segment if self.parent is None else f"{self.parent.slot}|{segment}"

    @property
    def id(self) -> str:
        if self._id is None:
            if adopted := self.checkpoint.adopted:
                self._id = adopted.tasks.get(self.slot) or self._adopted_id(adopted)
            else:
                self._id = ids.task_id(self.checkpoint.seed, self.slot)
        return self._id

    @property
    def step(self) -> int:
        return self.checkpoint.step + 1

    @property
    def path(self) -> tuple[Any, ...]:
        if self.parent and self.index is None:
            return (*self.parent.path[:3], "node_error_handler", False)
        if self.parent:
            return (PUSH, self.parent.path[:3], self.index, True)
        return (PULL, self.node.name) if self.index is None else (PUSH, self.index, False)

    @property
    def triggers(self) -> tuple[str, ...]:
        pushed = self.index is not None or self.parent
        return (PUSH,) if pushed else tuple(sorted(self.node.triggers))

    @property
    def is_call(self) -> bool:
        """Whether it is the call of a `@task`."""
        return self.parent is not None and self.index is not None

    @property
    def ended(self) -> bool:
        return self.writes is not None or self.error is not None

    def ns_below(self, ns: str) -> str:
        """The namespace of its subgraph, given that of its own graph."""
        if self.parent and (self.is_call or self.checkpoint.adopted):
            ns = self.parent.ns_below(ns)
        segment = f"{self.node.name}{ID_SEPARATOR}{self.id}"
        return f"{ns}{NS_SEPARATOR}{segment}" if ns else segment

    def read(self) -> Any:
        return self.node.read(self.channels.values) if self.arg is MISSING else self.arg

    def child(self, node: PregelNode, arg: Any, index: int | None = None) -> Task:
        task = Task(node, self.checkpoint, self.channels)
        task.parent, task.arg, task.index, task.repeated = self, arg, index, self.repeated
        return task

    def _adopted_id(self, adopted: Adopted) -> str:
        parent, index = self.parent, self.index
        if parent is None:
            origin = (PULL, *self.triggers) if index is None else (PUSH, str(index))
        elif index is None:
            origin = (PUSH, "node_error_handler", parent.id)
        else:
            origin = (PUSH, path_text(parent._whole_path()), str(index))
        ns = parent.ns_below(adopted.ns) if parent else adopted.ns
        return adopted.task_id(ns, self.node.name, *origin)

    def _whole_path(self) -> tuple[Any, ...]:
        if self.parent and self.is_call:
            return (PUSH, self.parent._whole_path(), self.index, True)
        return self.path


def node_in(slot: str) -> str:
    """The node of the planned task that a slot is, or is below. An adopted task's id has none."""
    return slot.partition("|")[0].partition(":")[2]
