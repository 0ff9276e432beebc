"""Reads checkpoints back, by replaying their chains of deltas."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from stepwire.checkpoints.format import (
    BORROWED,
    BY_CONTENT,
    IS_NODE,
    NOT_CHANNELS,
    PENDING_INPUT,
    Link,
    State,
    decode_adopted,
    decode_link,
    decode_outcome,
    decode_pending_input,
    decode_provenance,
    decode_value,
    decode_writes,
)
from stepwire.checkpoints.model import Checkpoint, Outcome, PendingInput, Provenance
from stepwire.checkpoints.recent import RecentStates
from stepwire.checkpoints.saver import BaseCheckpointSaver, Record, Span
from stepwire.constants import SENDS
from stepwire.control import Send
from stepwire.deltas import patch
from stepwire.errors import CheckpointNotFoundError
from stepwire.scheduling import Scheduler


@dataclass(slots=True)
class StoredCheckpoint:
    """A checkpoint with its state and the records of its step, each decoded when asked for."""

    ns: str
    link: Link
    state: State
    step_records: dict[str, bytes]

    def __post_init__(self) -> None:
        self.checkpoint.counts_all_calls = BY_CONTENT not in self.state
        self.checkpoint.adopted = decode_adopted(self.state)

    @property
    def checkpoint(self) -> Checkpoint:
        return self.link.checkpoint

    @property
    def provenance(self) -> Provenance:
        return decode_provenance(self.state)

    @property
    def is_node(self) -> bool:
        return IS_NODE in self.state

    def names(self) -> list[str]:
        """The channels that have a value."""
        return [name for name in self.state if name not in NOT_CHANNELS]

    def value(self, name: str) -> Any:
        return decode_value(name, self.state[name])

    def sends(self) -> list[Send]:
        data = self.state.get(SENDS)
        return [send for _, send in decode_writes(data, self.state)] if data else []

    def outcomes(self) -> dict[str, Outcome]:
        return {
            task_id: decode_outcome(data, self.state)
            for task_id, data in self.step_records.items()
            if task_id != PENDING_INPUT
        }

    def pending_input(self) -> PendingInput:
        data = self.step_records.get(PENDING_INPUT)
        return PendingInput() if data is None else decode_pending_input(data, self.state)


@dataclass(slots=True)
class ThreadReader:
    saver: BaseCheckpointSaver
    thread_id: str
    scheduler: Scheduler

    @property
    def recent(self) -> RecentStates:
        return self.saver.recent.of(self.thread_id)

    async def latest(self, ns: str, newest: str | None = None) -> StoredCheckpoint | None:
        found = await self.read(Span(ns, newest=newest, limit=1))
        return found[0] if found else None

    async def named(self, ns: str, checkpoint_id: str) -> StoredCheckpoint:
        found = await self.read(Span(ns, checkpoint_id, checkpoint_id))
        if not found:
            raise CheckpointNotFoundError(
                f"Thread {self.thread_id!r} has no checkpoint {checkpoint_id!r}. "
                "Its history lists those that it has."
            )
        return found[0]

    async def read(self, span: Span) -> list[StoredCheckpoint]:
        """The span's checkpoints, newest first."""
        records = await self.scheduler.resolve(self.saver.load(self.thread_id, span))
        if not records:
            return []
        links = _links(records)
        steps: dict[str, dict[str, bytes]] = {
            checkpoint_id: {} for checkpoint_id in sorted(links, reverse=True)
        }
        for _, checkpoint_id, task_id, data in records:
            if task_id:
                steps[checkpoint_id][task_id] = data
        states = await self._states(span.ns, links)
        return [
            StoredCheckpoint(
                span.ns, links[checkpoint_id], states[checkpoint_id], steps[checkpoint_id]
            )
            for checkpoint_id in steps
        ]

    async def _states(self, ns: str, links: dict[str, Link]) -> dict[str, State]:
        wanted = sorted(links)
        if len(wanted) == 1 and (state := self.recent.get(wanted[0])) is not None:
            return {wanted[0]: state}
        oldest = min(link.base for link in links.values())
        if oldest < wanted[0]:
            chain = Span(ns, oldest, wanted[0], with_steps=False)
            links |= _links(await self.scheduler.resolve(self.saver.load(self.thread_id, chain)))
        states: dict[str, State] = {}
        for checkpoint_id in wanted:
            path = _path_to(checkpoint_id, links, states)
            first = path[0].checkpoint
            if path[0].base == first.id:
                start = await self._borrowed(path[0])
            else:
                start = states[first.parent_id or ""]
            states[checkpoint_id] = _replay(start, path)
        return states

    async def _borrowed(self, link: Link) -> State:
        if link.lender is None:
            return {}
        ns, checkpoint_id, name = link.lender
        return {BORROWED: (await self.named(ns, checkpoint_id)).state[name]}


def _links(records: Iterable[Record]) -> dict[str, Link]:
    return {
        checkpoint_id: decode_link(checkpoint_id, data)
        for _, checkpoint_id, task_id, data in records
        if not task_id
    }


def _path_to(
    checkpoint_id: str, links: Mapping[str, Link], known: Mapping[str, State]
) -> list[Link]:
    """The links that lead to a checkpoint, from a whole state or from one already replayed."""
    path = [links[checkpoint_id]]
    while path[-1].base != path[-1].checkpoint.id:
        parent_id = path[-1].checkpoint.parent_id or ""
        if parent_id in known:
            break
        path.append(links[parent_id])
    return path[::-1]


def _replay(start: State, path: Iterable[Link]) -> State:
    # Patching one buffer in place keeps a long chain of appends linear.
    values: dict[str, bytes | bytearray] = dict(start)
    for link in path:
        for name, change in link.changes.items():
            if change is None:
                del values[name]
            elif isinstance(change, bytes):
                values[name] = change
            else:
                source, splices = change
                buffer = values[source]
                if source != name or not isinstance(buffer, bytearray):
                    buffer = values[name] = bytearray(buffer)
                patch(buffer, splices)
    return {name: bytes(value) for name, value in values.items()}
