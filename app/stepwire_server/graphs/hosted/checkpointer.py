"""LangGraph's checkpointer, over one of ours. An instance serves one run, or one request.

LangGraph writes from many tasks and threads, and a task's writes may come before the checkpoint
that they belong to. Those are parked, and stored with it. Each method has one body, which waits
through a scheduler: LangGraph calls the blocking forms for a subgraph inside a sync node.
"""

from __future__ import annotations

import builtins
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from threading import RLock
from typing import Any, NamedTuple, Self, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint import base as lg

from stepwire import BaseCheckpointSaver, Record, Span
from stepwire.hosting import (
    BLOCKING,
    AsyncioScheduler,
    Scheduler,
    StoredCheckpoint,
    ThreadReader,
    iterate,
    run_without_loop,
)
from stepwire_server.graphs.hosted import checkpoint_format
from stepwire_server.graphs.hosted.buffered_saver import BufferedSaver, Namespace
from stepwire_server.graphs.hosted.checkpoint_format import CheckpointWriter, Write
from stepwire_server.graphs.hosted.values import STRICT

Histories: TypeAlias = Mapping[str, lg.DeltaChannelHistory]

_PAGE = 256


class TaskWrites(NamedTuple):
    task_id: str
    path: str
    writes: Sequence[Write]


class Checkpointer(lg.BaseCheckpointSaver[int]):
    def __init__(self, saver: BaseCheckpointSaver) -> None:
        super().__init__(serde=STRICT)
        self.buffer = BufferedSaver(saver)
        self._writers: dict[Namespace, CheckpointWriter] = {}
        self._latest: dict[Namespace, StoredCheckpoint | None] = {}
        self._parked: dict[tuple[Namespace, str], list[TaskWrites]] = {}
        self._lock = RLock()

    # LangGraph's interface

    def get_tuple(self, config: RunnableConfig) -> lg.CheckpointTuple | None:
        return run_without_loop(self._get(BLOCKING, config))

    async def aget_tuple(self, config: RunnableConfig) -> lg.CheckpointTuple | None:
        return await self._get(AsyncioScheduler(), config)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[lg.CheckpointTuple]:
        return iterate(self._list(BLOCKING, config, **options))

    def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[lg.CheckpointTuple]:
        return self._list(AsyncioScheduler(), config, **options)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: lg.Checkpoint,
        metadata: lg.CheckpointMetadata,
        new_versions: lg.ChannelVersions,
    ) -> RunnableConfig:
        return run_without_loop(self._put(BLOCKING, config, checkpoint, metadata))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: lg.Checkpoint,
        metadata: lg.CheckpointMetadata,
        new_versions: lg.ChannelVersions,
    ) -> RunnableConfig:
        return await self._put(AsyncioScheduler(), config, checkpoint, metadata)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[Write], task_id: str, task_path: str = ""
    ) -> None:
        run_without_loop(self._put_writes(BLOCKING, config, TaskWrites(task_id, task_path, writes)))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[Write], task_id: str, task_path: str = ""
    ) -> None:
        await self._put_writes(AsyncioScheduler(), config, TaskWrites(task_id, task_path, writes))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Histories:
        return run_without_loop(self._histories(BLOCKING, config, channels))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Histories:
        return await self._histories(AsyncioScheduler(), config, channels)

    def delete_thread(self, thread_id: str) -> None:
        run_without_loop(self._delete(BLOCKING, thread_id))

    async def adelete_thread(self, thread_id: str) -> None:
        await self._delete(AsyncioScheduler(), thread_id)

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        """The graph's own types never go through LangGraph's serializer."""
        return self

    # Reading

    async def read(self, scheduler: Scheduler, config: RunnableConfig) -> StoredCheckpoint | None:
        """The checkpoint that the config names, or else the latest of its namespace."""
        ns, named = _namespace(config), lg.get_checkpoint_id(config)
        latest = self._latest.get(ns)
        if ns in self._latest and (not named or (latest and latest.checkpoint.id == named)):
            return latest
        span = Span(ns.name, named, named) if named else Span(ns.name, limit=1)
        found = await self._reader(scheduler, ns).read(span)
        stored = found[0] if found else None
        with self._lock:
            if not named and ns not in self._writers:
                self._latest[ns] = stored
        return stored

    async def _get(self, scheduler: Scheduler, config: RunnableConfig) -> lg.CheckpointTuple | None:
        stored = await self.read(scheduler, config)
        return checkpoint_format.as_tuple(_namespace(config).thread_id, stored) if stored else None

    async def _list(
        self,
        scheduler: Scheduler,
        config: RunnableConfig | None,
        *,
        filter: Mapping[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[lg.CheckpointTuple]:
        if config is None:
            raise ValueError("Checkpoints are listed by thread. Name one in the config.")
        ns, named = _namespace(config), lg.get_checkpoint_id(config)
        bound = lg.get_checkpoint_id(before) if before else None
        page = _PAGE if filter or limit is None else min(limit + 1, _PAGE)
        span, count = Span(ns.name, named, named or bound, page), 0
        async for stored in _newest_first(self._reader(scheduler, ns), span):
            if limit is not None and count >= limit:
                return
            if bound and stored.checkpoint.id >= bound:
                continue
            metadata = checkpoint_format.metadata_of(stored) if filter else {}
            if all(metadata.get(key) == value for key, value in (filter or {}).items()):
                count += 1
                yield checkpoint_format.as_tuple(ns.thread_id, stored)

    async def _histories(
        self, scheduler: Scheduler, config: RunnableConfig, channels: Sequence[str]
    ) -> Histories:
        """What LangGraph would find with a read per ancestor, found with a read per page."""
        histories = {name: lg.DeltaChannelHistory(writes=[]) for name in channels}
        unseeded, start = set(channels), await self.read(scheduler, config)
        ancestor = start.checkpoint.parent_id if start else None
        if not ancestor or not channels:
            return histories
        ns = _namespace(config)
        span = Span(ns.name, newest=ancestor, limit=_PAGE)
        async for stored in _newest_first(self._reader(scheduler, ns), span):
            if stored.checkpoint.id != ancestor:
                continue
            for write in reversed(checkpoint_format.pending_writes(stored)):
                if write[1] in unseeded:
                    histories[write[1]]["writes"].append(write)
            for name in unseeded & stored.state.keys():
                histories[name]["seed"] = checkpoint_format.value_of(stored, name)
                unseeded.remove(name)
            ancestor = stored.checkpoint.parent_id
            if not ancestor or not unseeded:
                break
        for history in histories.values():
            history["writes"].reverse()
        return histories

    # Writing

    async def _put(
        self,
        scheduler: Scheduler,
        config: RunnableConfig,
        checkpoint: lg.Checkpoint,
        metadata: lg.CheckpointMetadata,
    ) -> RunnableConfig:
        ns, parent = _namespace(config), lg.get_checkpoint_id(config)
        writer = self._writers.get(ns)
        if writer is None or writer.id != parent:
            stored = await self.read(scheduler, config) if parent else None
            writer = self._writer_at(ns, stored)
        if checkpoint["id"] <= writer.id:
            raise ValueError(f"The checkpoint {writer.id} is from the future. Check the clocks.")
        with self._lock:
            if not writer.id and ns.name and (above := self._above(ns)):
                writer.journal.borrow_from(above.journal)
            records = writer.advance(checkpoint, metadata, _labels(config))
            for task in self._parked.pop((ns, writer.id), ()):
                records += self._records_of(writer, task)
            self._move_on(ns, writer)
            self._save(ns, records)
        await self._pace(scheduler, self.buffer.receipt)
        return checkpoint_format.config_of(*ns, checkpoint["id"])

    async def _put_writes(
        self, scheduler: Scheduler, config: RunnableConfig, task: TaskWrites
    ) -> None:
        ns, checkpoint_id = _namespace(config), config["configurable"]["checkpoint_id"]
        with self._lock:
            known = self._writer(ns)
            if known and known.id <= checkpoint_id:
                return self._add(ns, known, checkpoint_id, task)
        stored = await self.read(scheduler, config)
        with self._lock:
            writer = self._writer(ns)
            if stored and not (writer and writer.id == checkpoint_id):
                writer = self._writer_at(ns, stored)
            if not writer or writer.id <= checkpoint_id:
                return self._add(ns, writer, checkpoint_id, task)
        if known:
            raise ValueError(
                f"There is no checkpoint {checkpoint_id} for the writes of {task.task_id}."
            )
        # Its checkpoint and the next were both put while we looked for it.
        return await self._put_writes(scheduler, config, task)

    def _add(
        self, ns: Namespace, writer: CheckpointWriter | None, checkpoint_id: str, task: TaskWrites
    ) -> None:
        if writer and writer.id == checkpoint_id:
            self._save(ns, self._records_of(writer, task))
        else:
            self._parked.setdefault((ns, checkpoint_id), []).append(task)

    async def _delete(self, scheduler: Scheduler, thread_id: str) -> None:
        await scheduler.resolve(self.buffer.receipt)
        self._writers.clear()
        self._latest.clear()
        await scheduler.resolve(self.buffer.delete_thread(thread_id))

    def _records_of(self, writer: CheckpointWriter, task: TaskWrites) -> builtins.list[Record]:
        return [writer.add(*task)]

    def _save(self, ns: Namespace, records: Sequence[Record]) -> None:
        self._writer(ns)
        self._latest.pop(ns, None)
        self.buffer.save(ns.thread_id, records)

    async def _pace(self, scheduler: Scheduler, receipt: Future[None] | None) -> None:
        await scheduler.resolve(receipt)

    def _writer(self, ns: Namespace) -> CheckpointWriter | None:
        """The writer at the namespace's latest checkpoint, if that is known."""
        if ns not in self._writers and ns in self._latest:
            self._writers[ns] = self._writer_at(ns, self._latest[ns])
        return self._writers.get(ns)

    def _writer_at(self, ns: Namespace, stored: StoredCheckpoint | None) -> CheckpointWriter:
        return CheckpointWriter(self._reader(BLOCKING, ns), ns.name, stored)

    def _move_on(self, ns: Namespace, writer: CheckpointWriter) -> None:
        """When the root graph takes a step, the subgraphs of the last one are done with."""
        if not ns.name:
            self._writers.clear()
            self._latest.clear()
        self._writers[ns] = writer

    def _above(self, ns: Namespace) -> CheckpointWriter | None:
        while ns.name:
            ns = ns._replace(name=ns.name.rpartition("|")[0])
            if (writer := self._writer(ns)) and writer.id:
                return writer
        return None

    def _reader(self, scheduler: Scheduler, ns: Namespace) -> ThreadReader:
        return ThreadReader(self.buffer, ns.thread_id, scheduler)


async def _newest_first(reader: ThreadReader, span: Span) -> AsyncGenerator[StoredCheckpoint]:
    last = None
    while True:
        page = await reader.read(span)
        for stored in page:
            if stored.checkpoint.id != last:
                yield stored
        if len(page) != span.limit:
            return
        last = page[-1].checkpoint.id
        span = span._replace(newest=last, limit=_PAGE)


def _namespace(config: RunnableConfig) -> Namespace:
    configurable = config["configurable"]
    return Namespace(str(configurable["thread_id"]), configurable.get("checkpoint_ns") or "")


def _labels(config: RunnableConfig) -> dict[str, Any]:
    """The caller's metadata. LangGraph's own savers add `configurable`, secrets and all."""
    return {
        key: value
        for key, value in (config.get("metadata") or {}).items()
        if key not in lg.EXCLUDED_METADATA_KEYS
    }
