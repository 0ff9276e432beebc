"""One attempt at a run, from its claim to its stored end.

The graph runs in an executor. This side hands it the input, stores what it reports, and turns the
way in which it stopped into one last change:

| The graph                                | The run                                          |
|------------------------------------------|--------------------------------------------------|
| Returned, failed, or was asked to stop   | Ends                                             |
| Was drained for a shutdown or a reload   | Is pending again                                 |
| Was cut off with its executor            | Stays running, and gets another attempt          |
| Kept crashing an executor of its own     | Ends in `RunCrashed`                             |
| Needs a read or write that can't be done | Ends in `StorageError`                           |

Every write is fenced by the attempt's epoch, so an attempt that was superseded changes nothing.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from stepwire_server.dispatch.recorder import Recorder
from stepwire_server.errors import RequestError, Superseded
from stepwire_server.events.buffer import EventBuffer
from stepwire_server.executor.calls import ReadState, ThreadRef
from stepwire_server.executor.channel import CallFailed
from stepwire_server.executor.protocol import Assignment, Ended, Report
from stepwire_server.json_text import dumps, error_json, loads
from stepwire_server.model import HOSTED, RETURNED, Run, RunOptions, Thread
from stepwire_server.pool.executors import Executors
from stepwire_server.pool.handle import Handle, Loss
from stepwire_server.runs import lifecycle
from stepwire_server.runs.lifecycle import RunOutcome
from stepwire_server.runs.migration import Migration
from stepwire_server.storage.events import RESTART
from stepwire_server.storage.packing import unpack
from stepwire_server.storage.records import latest_checkpoint
from stepwire_server.storage.run_queries import get_input
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction
from stepwire_server.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_STORAGE_ERROR = error_json("StorageError", "The database rejected a query. See the server's log.")


class Claim(NamedTuple):
    """A thread and its holder, as the transaction that began an attempt left them."""

    thread: Thread
    run: Run
    follows_crash: bool
    """Whether the last attempt was cut off, and did not stop between two steps."""
    loss: Loss | None = None
    """How, if that happened under this server's eyes."""


class Attempt:
    def __init__(
        self,
        claim: Claim,
        events: EventBuffer,
        recorder: Recorder,
        executors: Executors,
        metrics: Metrics,
    ) -> None:
        self.run = run = claim.run
        self.events = events
        self._claim = claim
        self._recorder = recorder
        self._executors = executors
        self._metrics = metrics
        self._handle = Handle(self._on_report, RunOptions.decoded(run.options).timeout, claim.loss)
        self.notice(run)

    def notice(self, run: Run) -> None:
        """Act on what has been asked of the run since it was claimed."""
        if run.attempt > self.run.attempt or run.cancel:
            self.abort()
        elif run.drain_reason is not None:
            self._handle.drain(loads(run.drain_reason))

    def suspend(self) -> None:
        """Stop after this step, and leave the run for the next server."""
        self._handle.suspend()

    def leave(self) -> None:
        """Stop now, and leave the run for the next server."""
        self._handle.leave()

    def abort(self) -> None:
        self._handle.abort()

    async def perform(self, storage: Storage, max_crashes: int) -> Loss | None:
        """Returns how the attempt was lost, if the run is now to have another."""
        try:
            return await self._perform_or_fail(storage, max_crashes)
        except Superseded as superseded:
            log.info("Run %s stops here. %s", self.run.id, superseded.detail)
        finally:
            self._handle.leave()
            self._recorder.detach()
        return None

    def on_stored(self, reports: int, *, progressed: bool) -> None:
        self._handle.confirm(reports)
        if progressed:
            self._handle.crashes = 0

    def on_failure(self, error: Exception) -> None:
        self._handle.reject(None if isinstance(error, Superseded) else _STORAGE_ERROR)

    def _on_report(self, report: Report) -> None:
        self.events.extend(report.events)
        self._recorder.add(report)
        self._metrics.stepped(self.run.graph, report.step_seconds)

    async def _perform_or_fail(self, storage: Storage, max_crashes: int) -> Loss | None:
        try:
            return await self._perform(storage, max_crashes)
        except Exception as error:
            self.events.is_complete = True
            self._handle.leave()
            failure = self._recorder.failure = self._recorder.failure or error
            await self._recorder.close(None, partial(self._end, self._failed_to_store(failure)))
            return None

    async def _perform(self, storage: Storage, max_crashes: int) -> Loss | None:
        if self._claim.thread.engine == HOSTED and not await self._convert_thread(storage):
            return None
        assignment = await self._assignment(storage)
        if not self._handle.outcome.done():
            self._executors.execute(self._handle, assignment)
        del assignment  # It holds the input, which may be large.
        ended = await self._handle.outcome
        self.events.is_complete = True
        if isinstance(ended, Loss):
            return await self._after_loss(ended, max_crashes)
        await self._store(await self._outcome(ended))
        return None

    async def _convert_thread(self, storage: Storage) -> bool:
        """Returns False if that can't be done, and the attempt has ended."""
        try:
            await Migration(storage, self._executors).for_attempt(self._claim.thread, self.run)
        except Superseded:
            raise
        except (RequestError, CallFailed) as error:
            self.events.is_complete = True
            applied = bool(await storage.read(partial(latest_checkpoint, run=self.run), retry=True))
            reason = error_json("ThreadNotConvertible", str(error))
            failed = RunOutcome(status="error", applied=applied, error=reason)
            suspended = RunOutcome(status="drained", applied=applied)
            await self._store(suspended if self._handle.is_suspended else failed)
            return False
        return True

    async def _assignment(self, storage: Storage) -> Assignment:
        run, thread = self.run, self._claim.thread
        newest = await self._recorder.open(self)
        input = await self._input(storage)
        return Assignment(
            key=self._handle.key,
            run_id=run.id,
            attempt=run.attempt,
            graph=run.graph,
            owner=run.owner,
            thread_id=run.thread_id,
            thread_key=thread.key,
            epoch=thread.epoch,
            options=run.options,
            input=input,
            newest=newest,
            last_event_id=self.events.last_id,
        )

    async def _input(self, storage: Storage) -> bytes | None:
        """What the request brought, or None if an earlier attempt has applied that already."""
        run = self.run
        if run.attempt > 1:
            checkpoint_id = await storage.read(partial(latest_checkpoint, run=run), retry=True)
            reason = "crash" if self._claim.follows_crash else "shutdown"
            notice = {"attempt": run.attempt, "reason": reason, "checkpoint_id": checkpoint_id}
            self.events.extend([(self.events.last_id + 1, RESTART, (), dumps(notice), None)])
            self._recorder.store_events_soon()
            if checkpoint_id:
                self._recorder.applied = True
                return None
        packed = run.input or await storage.read(partial(get_input, run=run), retry=True)
        run.input = None
        if packed is None:
            raise Superseded
        encoded: bytes = unpack(packed)
        return encoded

    async def _after_loss(self, loss: Loss, max_crashes: int) -> Loss | None:
        await self._recorder.flush()
        if self._recorder.failure:
            await self._store(self._failed_to_store(self._recorder.failure))
            return None
        if loss.was_alone and loss.crashes >= max_crashes:
            message = (
                f"The run crashed its executor {loss.crashes} times in a row without making "
                f"progress. The last one {loss.cause}."
            )
            log.error("Run %s is given up. %s", self.run.id, message)
            # Its state is not read, since that too might crash an executor.
            error, applied = error_json("RunCrashed", message), self._recorder.applied
            await self._store(RunOutcome(status="error", applied=applied, error=error))
            return None
        await self._recorder.close(
            None, lambda tx, thread, run, _: lifecycle.excuse(tx, thread, run)
        )
        return loss

    async def _outcome(self, ended: Ended) -> RunOutcome:
        recorder = self._recorder
        if ended.status in RETURNED and not recorder.failure:
            output = ended.output or self.events.last_values
            return RunOutcome(
                status=ended.status, applied=True, output=output, interrupts=ended.interrupts
            )
        await recorder.flush()
        if recorder.failure:
            return self._failed_to_store(recorder.failure)
        applied = recorder.applied or ended.status == "drained"
        outcome = RunOutcome(status=ended.status, applied=applied, error=ended.error)
        return await self._with_state(outcome) if applied else outcome

    async def _with_state(self, outcome: RunOutcome) -> RunOutcome:
        """For a graph that didn't return: the state that its finished tasks leave."""
        run = self.run
        thread = ThreadRef(
            run.graph, run.owner, run.thread_id, run.thread_key, self._recorder.newest
        )
        try:
            state = await self._executors.call(ReadState(thread), thread.key)
        except (RequestError, CallFailed) as error:
            log.error("The state that run %s leaves can't be read: %s", run.id, error)
            return outcome
        return replace(outcome, output=state.values, interrupts=state.interrupts)

    def _failed_to_store(self, failure: Exception) -> RunOutcome:
        if isinstance(failure, Superseded):
            raise failure
        log.error("Run %s could not be stored.", self.run.id, exc_info=failure)
        return RunOutcome(status="error", applied=self._recorder.applied, error=_STORAGE_ERROR)

    async def _store(self, outcome: RunOutcome) -> None:
        await self._recorder.close(outcome.output, partial(self._end, outcome))

    def _end(
        self, outcome: RunOutcome, tx: Transaction, thread: Thread, run: Run, output: bytes | None
    ) -> None:
        unasked = run.drain_reason is None and run.cancel is None
        if outcome.status == "drained" and self._handle.is_suspended and unasked:
            lifecycle.suspend(tx, thread, run)
        else:
            end_id = None if self._recorder.failure else self.events.last_id + 1
            lifecycle.finish(tx, thread, run, replace(outcome, output=output, end_id=end_id))
