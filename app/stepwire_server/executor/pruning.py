"""Works out what is left of a thread that keeps only its latest state.

What is left reads and resumes as before, because:

- A checkpoint that is kept has its id, its state and its step's records as they were.
- All that it needs is kept too: the checkpoint that it borrows a value from.
- If its parent goes, it is stored whole, and begins a new chain of deltas.
- A subgraph that remembers its calls keeps its latest checkpoint.
- A thread that can be resumed keeps all that belongs to the step at which it stopped.

Say that the root graph has the chain 1 <- 2 <- 5, where a subgraph that has finished made 3 and 4,
and one that now waits for an answer made 6 <- 7, borrowing from 5. Then 5 is stored whole, 6 and 7
stay as they are, and the rest goes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from stepwire import Record, Span
from stepwire.hosting import BORROWED, Link, StoredCheckpoint, ThreadReader, encode_link
from stepwire_server.executor.calls import PruneThread

_PAGE = 16
_STAND_INS = ("update", "fork")
"""The sources of checkpoints that may take over the step of their parent."""


class Pruner:
    def __init__(self, reader: ThreadReader, request: PruneThread) -> None:
        self._reader = reader
        self._request = request
        self._kept: dict[tuple[str, str], StoredCheckpoint] = {}
        """By namespace and id, without their states."""
        self._page: dict[tuple[str, str], StoredCheckpoint] = {}

    async def records(self) -> list[Record]:
        """All that the thread is to have."""
        if (head := await self._reader.latest("")) is None:
            return []
        step_began = await self._keep_root(head)
        for ns, newest in self._request.namespaces.items():
            if ns and step_began and newest > step_began:
                for record in await self._links(Span(ns, step_began, with_steps=False)):
                    await self._keep(ns, record.checkpoint_id)
            is_of_one_call = ":" in ns  # It names the task that made the call.
            if ns and not is_of_one_call and (last := await self._reader.latest(ns, step_began)):
                await self._keep(ns, last.checkpoint.id)
        links: dict[tuple[str, str], Link] = {}
        for address in sorted(self._kept):
            links[address] = await self._relinked(self._kept[address], links)
        return [record for at, link in links.items() for record in _records(self._kept[at], link)]

    async def _keep_root(self, stored: StoredCheckpoint) -> str | None:
        """If the thread can be resumed, returns the id at which its unfinished step began."""
        await self._keep("", stored.checkpoint.id)
        if not self._request.is_resumable:
            return None
        began = stored.checkpoint.since
        while stored.checkpoint.source in _STAND_INS and (parent := stored.checkpoint.parent_id):
            stored = await self._read("", parent)
            await self._keep("", parent)
        return min(began, stored.checkpoint.since)

    async def _keep(self, ns: str, checkpoint_id: str) -> None:
        """That checkpoint, and all that it needs."""
        needed = [(ns, checkpoint_id)]
        while needed:
            if (address := needed.pop()) in self._kept:
                continue
            stored = await self._read(*address)
            self._kept[address] = replace(stored, state={})
            if lender := stored.link.lender:
                needed.append((lender[0], lender[1]))

    async def _relinked(self, kept: StoredCheckpoint, links: dict[tuple[str, str], Link]) -> Link:
        """`links` has the new links of the older checkpoints."""
        link, point = kept.link, kept.checkpoint
        if parent := links.get((kept.ns, point.parent_id or "")):
            return link if link.base == point.id else link._replace(base=parent.base)
        state = (await self._read(kept.ns, point.id)).state
        whole = {name: value for name, value in state.items() if name != BORROWED}
        return Link(replace(point, parent_id=None), point.id, 0, link.lender, whole)

    async def _read(self, ns: str, checkpoint_id: str) -> StoredCheckpoint:
        """A few are read at a time, since the next one wanted is often the one before."""
        if (ns, checkpoint_id) not in self._page:
            page = await self._reader.read(Span(ns, newest=checkpoint_id, limit=_PAGE))
            self._page = {(ns, stored.checkpoint.id): stored for stored in page}
        return self._page[ns, checkpoint_id]

    async def _links(self, span: Span) -> list[Record]:
        """Newest first."""
        reader = self._reader
        records = await reader.scheduler.resolve(reader.saver.load(reader.thread_id, span))
        return sorted(records, reverse=True)


def _records(kept: StoredCheckpoint, link: Link) -> Iterator[Record]:
    yield Record(kept.ns, link.checkpoint.id, "", encode_link(*link))
    for task_id, data in kept.step_records.items():
        yield Record(kept.ns, link.checkpoint.id, task_id, data)
