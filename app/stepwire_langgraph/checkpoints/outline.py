"""What a checkpoint needs to know of the rest of its thread, gathered in one reading.

The engine keeps with the root's step what LangGraph leaves in the subgraphs below it: the answers,
where each question was asked, and whether a breakpoint waits. Only the oldest page of states is
held in memory.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver

from stepwire.checkpoints.ids import interrupt_id, is_version_6
from stepwire.constants import ID_SEPARATOR, NS_SEPARATOR
from stepwire_langgraph import private
from stepwire_langgraph.checkpoints.errors import ThreadNotConvertible
from stepwire_langgraph.checkpoints.writes import writes_by_task

_PAGE = 32


class Address(NamedTuple):
    checkpoint_id: str
    ns: str


class Notes(NamedTuple):
    """What a host has recorded of a checkpoint, and LangGraph doesn't."""

    answers: Mapping[str, Any]
    """Given but not yet used, by interrupt id."""
    used: Collection[str]
    """The ids of the interrupts whose answers were used."""
    reported: bool
    """Whether a caller was told of the breakpoint here."""


@dataclass
class Below:
    """What the subgraphs of one step have stored, at any depth."""

    callers: set[str] = field(default_factory=set)
    """The ids of the tasks that called them."""
    answers: dict[str, Any] = field(default_factory=dict)
    """By the ids that the engine gives to questions."""
    answered_at: set[Address] = field(default_factory=set)
    asked_at: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """For each question, the checkpoints that paused for it, by namespace."""
    settled: set[str] = field(default_factory=set)
    """The ids of the questions whose tasks have finished since."""
    heads: dict[str, str] = field(default_factory=dict)
    """The newest checkpoint in each namespace."""


class Outline:
    def __init__(self, saver: BaseCheckpointSaver[Any], thread_id: str) -> None:
        self.heads: dict[str, str] = {}
        self.below: dict[Address, Below] = {}
        self._saver = saver
        self._thread_id = thread_id
        self._addresses: set[Address] = set()
        last_read: deque[CheckpointTuple] = deque(maxlen=_PAGE)
        for saved in self._newest_first():
            self._add(saved)
            last_read.append(saved)
        self._at_hand = {address_of(saved): saved for saved in last_read}

    def __contains__(self, address: Address) -> bool:
        return address in self._addresses

    def oldest_first(self) -> Iterator[CheckpointTuple]:
        for address in sorted(self._addresses):
            yield self._at_hand.pop(address) if address in self._at_hand else self.read(address)

    def read(self, address: Address) -> CheckpointTuple:
        config = self._config(checkpoint_ns=address.ns, checkpoint_id=address.checkpoint_id)
        if (saved := self._saver.get_tuple(config)) is None:
            raise ThreadNotConvertible("It was changed while it was being read.")
        return saved

    def _newest_first(self) -> Iterator[CheckpointTuple]:
        """Within each namespace, at least."""
        if isinstance(self._saver, InMemorySaver):  # It lists by namespace, so it can't be paged.
            yield from self._saver.list(self._config())
            return
        before = None
        while True:
            page = list(self._saver.list(self._config(), before=before, limit=_PAGE))
            yield from page
            if len(page) < _PAGE:
                return
            before = self._config(checkpoint_id=page[-1].checkpoint["id"])

    def _add(self, saved: CheckpointTuple) -> None:
        checkpoint_id, ns = address = address_of(saved)
        if not is_version_6(checkpoint_id):
            raise ThreadNotConvertible(f"The checkpoint id {checkpoint_id!r} has no time in it.")
        self._addresses.add(address)
        self.heads.setdefault(ns, checkpoint_id)
        parents = parents_of(saved)
        tasks = writes_by_task(saved) if parents else {}
        tasks.pop(private.NO_TASK, None)
        for above, above_id in parents.items():
            below = self.below.setdefault(Address(above_id, above), Below())
            below.heads.setdefault(ns, checkpoint_id)
            below.callers.update(callers_in(ns))
            for task_id, task in tasks.items():
                for index, answer in enumerate(task.answers):
                    below.answers[interrupt_id(task_id, index)] = answer
                    below.answered_at.add(address)
                for question in task.shown:
                    below.asked_at[question.id].setdefault(ns, checkpoint_id)
                    if task.is_done:
                        below.settled.add(question.id)

    def _config(self, **address: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self._thread_id, **address}}


def address_of(saved: CheckpointTuple) -> Address:
    return Address(saved.checkpoint["id"], saved.config["configurable"].get("checkpoint_ns", ""))


def parent_of(saved: CheckpointTuple) -> str | None:
    return saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else None


def parents_of(saved: CheckpointTuple) -> dict[str, str]:
    """The checkpoint at which each graph above stood. After a fork, LangGraph lists more."""
    ns, given = address_of(saved).ns, saved.metadata.get("parents") or {}
    return {above: at for above, at in given.items() if _is_above(above, ns)}


def callers_in(ns: str) -> list[str]:
    """The ids of the tasks that a namespace names, outermost first."""
    return [part.partition(ID_SEPARATOR)[2] for part in nodes_in(ns) if ID_SEPARATOR in part]


def nodes_in(ns: str) -> list[str]:
    """A namespace's parts, less those that number a task's calls."""
    return [part for part in ns.split(NS_SEPARATOR) if part and not part.isdigit()]


def _is_above(above: str, ns: str) -> bool:
    """A subgraph that keeps its state has its callers' names in its namespace, without ids."""
    outer, inner = nodes_in(above), nodes_in(ns)
    return len(outer) < len(inner) and all(
        part in (caller, caller.partition(ID_SEPARATOR)[0])
        for caller, part in zip(outer, inner, strict=False)
    )
