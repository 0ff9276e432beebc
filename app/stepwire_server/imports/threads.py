"""Makes a thread of the service from each thread of a source, one transaction each."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from typing import Any

from stepwire import InMemorySaver, InMemoryStore, PregelTask, Record, StateSnapshot
from stepwire.hosting import BLOCKING, ThreadReader
from stepwire_langgraph.checkpoints import ThreadNotConvertible
from stepwire_langgraph.sources import Source, SourceError, SourceThread
from stepwire_server.errors import RequestError, StartupError, Unavailable
from stepwire_server.graphs.served import GraphStorage, ServedGraph, plain_name
from stepwire_server.imports.outcomes import NotImportable, Outcome
from stepwire_server.imports.owners import Owners
from stepwire_server.json_text import dumps, error_json
from stepwire_server.langgraph_api.assistants import assistant_id
from stepwire_server.model import ENGINE, Thread, address_of, from_moment, new_key
from stepwire_server.runs.validation import check_metadata, check_thread_id
from stepwire_server.storage.database import Database
from stepwire_server.storage.failures import Blocked, Overdue
from stepwire_server.storage.imports import WANTED, Provenance, Standing, standing_of, store_thread

_REFUSALS: Mapping[Standing, str] = {
    "diverged": "It has changed both here and in the source. To take the source's, delete it here.",
    "foreign": "Another thread here has its id. To take the source's, delete that one.",
}


class ThreadImport:
    """`default_graph` is for threads that name none. `lenient` takes those with unmet needs too."""

    def __init__(
        self,
        source: Source,
        graphs: Mapping[str, ServedGraph],
        default_graph: str | None,
        owners: Owners,
        *,
        lenient: bool,
    ) -> None:
        self._source = source
        self._graphs = graphs
        self._default_graph = default_graph
        self._owners = owners
        self._lenient = lenient
        if default_graph is not None or (not source.describes_threads and source.count_threads()):
            try:
                self._graph(default_graph)
            except NotImportable as error:
                raise StartupError(str(error)) from None

    async def into(self, database: Database) -> AsyncIterator[Outcome]:
        unseen = set(self._source.selection.thread_ids)
        for thread in self._source.threads():
            unseen.discard(thread.id)
            try:
                outcome = await self._take(thread, database)
            except Exception as error:
                if _stops_all(error):
                    raise
                subject = f"Thread {thread.id!r}"
                outcome = Outcome.failure(subject, error, ThreadNotConvertible, RequestError)
            yield outcome
        for thread_id in sorted(unseen):
            yield Outcome.failure(
                f"Thread {thread_id!r}", NotImportable("It is not in the source.")
            )

    async def _take(self, found: SourceThread, database: Database) -> Outcome:
        check_thread_id(found.id)
        owner, provenance = self._owners.of(found.user), Provenance(found.origin, found.version)
        look = partial(standing_of, owner=owner, thread_id=found.id, provenance=provenance)
        if (standing := await database.read(look)) in WANTED:
            thread, records = await self._convert(found, owner)
            store = partial(store_thread, thread=thread, records=records, provenance=provenance)
            standing = await database.write(store)
        if standing in _REFUSALS:
            raise NotImportable(_REFUSALS[standing])
        return Outcome("imported" if standing in WANTED else "already here")

    async def _convert(self, found: SourceThread, owner: str) -> tuple[Thread, Sequence[Record]]:
        if not found.has_checkpoints:
            return _new_thread(found, owner, found.metadata), ()
        graph = self._graph(found.graph or self._default_graph)
        # Off the loop, which must go on telling PostgreSQL that the database's lock is in use.
        found, records, needs = await asyncio.to_thread(self._source.read, found, graph.source)
        saver = InMemorySaver()
        saver.save(found.id, records)
        state = await _state_of(found.id, saver, graph)
        if not self._lenient and (unmet := needs.unmet(graph.node_names, state)):
            raise NotImportable(f"{unmet} To take it even so, add --lenient.")
        # Chat lists find their threads by these labels.
        labels = {"graph_id": graph.name, "assistant_id": assistant_id(graph.name)}
        missing = {key: value for key, value in labels.items() if not found.metadata.get(key)}
        thread = _new_thread(found, owner, {**found.metadata, **missing})
        _settle(thread, graph, state, await _failed_task(found.id, saver, state))
        return thread, records

    def _graph(self, name: str | None) -> ServedGraph:
        served = f"The graphs are {list(self._graphs)}."
        if name is None:
            raise NotImportable(f"The source names no graph, so give --graph. {served}")
        if (graph := self._graphs.get(name)) is None:
            raise NotImportable(f"The project has no graph {name!r}. {served}")
        return graph


def _new_thread(found: SourceThread, owner: str, metadata: Mapping[str, Any]) -> Thread:
    if not (found.created_at and found.updated_at):
        raise NotImportable("It was deleted from the source during the import.")
    check_metadata(metadata)
    created_at = from_moment(found.created_at)
    return Thread(
        key=new_key(created_at),
        owner=owner,
        address=address_of(owner, found.id),
        created_at=created_at,
        updated_at=from_moment(found.updated_at),
        metadata=dumps(metadata),
    )


async def _state_of(thread_id: str, saver: InMemorySaver, graph: ServedGraph) -> StateSnapshot:
    """As the server will read it."""
    config = {"configurable": {"thread_id": thread_id}}
    return await graph.state(GraphStorage(saver, InMemoryStore(), config))


async def _failed_task(
    thread_id: str, saver: InMemorySaver, state: StateSnapshot
) -> PregelTask | None:
    """A task goes on showing its error after it has run again, and has finished or paused."""
    unfinished = (task for task in state.tasks if task.name in state.next and task.result is None)
    if not (with_errors := [task for task in unfinished if task.error]):
        return None
    # A question is also open if its answer led to the failure. Only the outcome tells which.
    head = await ThreadReader(saver, thread_id, BLOCKING).latest("")
    assert head, "It has tasks."
    paused = (outcome for outcome in head.outcomes().values() if outcome.status == "paused")
    waiting = {item.id for outcome in paused for item in outcome.interrupts}
    waiting &= {item.id for item in state.interrupts}
    return next(
        (task for task in with_errors if waiting.isdisjoint(item.id for item in task.interrupts)),
        None,
    )


def _settle(
    thread: Thread, graph: ServedGraph, state: StateSnapshot, failed: PregelTask | None
) -> None:
    """Leave the thread as a run that ended in this state would have."""
    thread.graph, thread.engine, thread.epoch = graph.name, ENGINE, 1
    thread.resumable, thread.interrupts = bool(state.tasks), dumps(state.interrupts)
    if failed:
        thread.error = _error_json(failed)
    thread.status = thread.rest = "error" if failed else "interrupted" if state.tasks else "idle"


def _error_json(task: PregelTask) -> bytes:
    """A checkpoint keeps only the error's `repr`, which usually begins with its class."""
    text = task.error or ""
    kind = text.partition("(")[0]
    return error_json(kind if kind.isidentifier() else "Exception", text, plain_name(task.name))


def _stops_all(error: Exception) -> bool:
    """Whether it is trouble with either database, and not with one thread."""
    return isinstance(error, SourceError | Unavailable) and not isinstance(error, Blocked | Overdue)
