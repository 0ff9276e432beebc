"""The rules of a run's life, as changes to a thread that a transaction has loaded.

A thread has at most one *holder*: the run that is executing on it, or is about to. Its other open
runs queue in the order in which they were accepted. A run's end, its thread's status and the
release of the next run are one change.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stepwire_server.errors import Conflict
from stepwire_server.json_text import dumps, error_json, loads
from stepwire_server.model import IfBusy, Rest, Run, RunStatus, Thread, ThreadTtl, now
from stepwire_server.runs.secrets import without_secrets
from stepwire_server.runs.validation import check_metadata
from stepwire_server.storage.events import first_id
from stepwire_server.storage.transaction import Transaction

TRANSITIONS: Mapping[RunStatus, frozenset[RunStatus]] = {
    # To `error` if it has crashed as often as a lowered limit allows.
    "pending": frozenset({"running", "cancelled", "error"}),
    # To `running` after a crash, and to `pending` at a shutdown.
    "running": frozenset(
        {"running", "pending", "success", "interrupted", "drained", "cancelled", "error"}
    ),
}
"""Every change of status that a run can make. A status that is not a key is final."""

_RESTS: Mapping[RunStatus, Rest] = {
    "success": "idle",
    "interrupted": "interrupted",
    "drained": "drained",
    "cancelled": "cancelled",
    "error": "error",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOutcome:
    status: RunStatus
    applied: bool
    """Whether the run got as far as changing its thread's state."""
    output: bytes | None = None
    interrupts: bytes = b"[]"
    """Those that are open on its thread. A run that failed or was stopped may leave some too."""
    error: bytes | None = None
    end_id: int | None = None


def is_busy(thread: Thread) -> bool:
    return thread.holder is not None or thread.queued > 0


def refuse_if_busy(thread: Thread, advice: str) -> None:
    if thread.holder:
        raise Conflict(
            "thread_busy", f"Thread {thread.id!r} is busy with run {thread.holder}. {advice}"
        )


def refuse_if_changed(thread: Thread, seen: Thread) -> None:
    """For a request that was worked out from an earlier read of the thread."""
    if (thread.epoch, thread.last_run) != (seen.epoch, seen.last_run):
        raise Conflict("thread_changed", "The thread has just moved on. Read it again.")


def refuse_if_moved_on(thread: Thread, pause: int | None) -> None:
    if pause is not None and pause != thread.pause:
        raise Conflict(
            "thread_changed",
            f"Thread {thread.id!r} has been resumed or edited since pause {pause}. Read it again.",
        )


def merge_metadata(tx: Transaction, thread: Thread, items: Mapping[str, Any]) -> None:
    """It refuses metadata that grows too large, so it comes before any other change."""
    if not items:
        return
    old = loads(thread.metadata)
    new = old | dict(items)
    if (text := dumps(new)) != thread.metadata:
        check_metadata(new)
        thread.metadata = text
        tx.relabel(thread, old, new)
        _update(tx, thread)


def set_ttl(tx: Transaction, thread: Thread, ttl: ThreadTtl | None) -> None:
    """It counts from now."""
    if ttl:
        tx.set_ttl(thread, ttl)
        _update(tx, thread)


def enqueue(tx: Transaction, thread: Thread, run: Run, if_busy: IfBusy) -> None:
    """Queue a new run. It abandons a pause, and so releases the runs that the pause held back."""
    if if_busy in ("interrupt", "rollback"):
        for earlier in reversed(tx.open_runs(thread)):
            cancel(tx, thread, earlier, rollback=if_busy == "rollback")
    waits = is_busy(thread)
    _add(tx, thread, run)
    if not waits:
        _hand_to(tx, thread, run)
        return
    thread.queued += 1
    if thread.holder is None:
        _release_next(tx, thread)


def jump_queue(tx: Transaction, thread: Thread, run: Run) -> None:
    """Give a thread that nobody holds to its resume, ahead of what is queued."""
    _add(tx, thread, run)
    _hand_to(tx, thread, run)


def claim(tx: Transaction, thread: Thread, run: Run, max_crashes: int) -> bool:
    """Begin an attempt at the thread's holder. If it must not have one, end it and say no."""
    run.crashes += run.status == "running"
    if run.cancel:
        finish(tx, thread, run, _cut_short(tx, run, "cancelled"))
        return False
    if run.crashes >= max_crashes:
        message = f"The server died {run.crashes} times in a row while this run made no progress."
        finish(tx, thread, run, _cut_short(tx, run, "error", error_json("RunCrashed", message)))
        return False
    _move(run, "running")
    thread.epoch += 1
    run.attempt += 1
    run.first_epoch = run.first_epoch or thread.epoch
    run.started_at = run.started_at or now()
    tx.touch(thread, run)
    return True


def note_progress(tx: Transaction, thread: Thread, run: Run) -> None:
    run.crashes = 0
    tx.touch(thread, run)


def excuse(tx: Transaction, thread: Thread, run: Run) -> None:
    """For an attempt that was cut off while its server lived, which ends any row of crashes.

    The run stays `running`, so the next claim will count one crash. That brings this to none.
    """
    run.crashes = -1
    tx.touch(thread, run)


def suspend(tx: Transaction, thread: Thread, run: Run) -> None:
    """Put a run that was drained for a shutdown or a reload back, still holding its thread."""
    if run.status != "pending":  # It is, if a commit of unknown fate is being repeated.
        _move(run, "pending")
    tx.touch(thread, run)
    tx.mark_ready(run)


def finish(tx: Transaction, thread: Thread, run: Run, ending: RunOutcome) -> None:
    """End a run, settle its thread, and release the next run unless this one asked a question."""
    if run.cancel == "rollback":
        if run.first_epoch:
            tx.delete_records(thread, since_epoch=run.first_epoch)
        ending = RunOutcome(status="cancelled", applied=False, end_id=ending.end_id)
    _move(run, ending.status)
    run.output, run.error = ending.output, ending.error
    run.interrupts = ending.interrupts if ending.status == "interrupted" else None
    run.end_id = ending.end_id or first_id(run.attempt + 1)
    run.ended_at = now()
    tx.touch(thread, run)
    if thread.holder != run.id:
        thread.queued -= 1
        _erase_secrets(tx, thread, run)
        _update(tx, thread)
        return
    thread.holder = None
    if ending.applied:
        _give_up_resuming(tx, thread)
        thread.last_run, thread.error = run.id, ending.error
        settle(tx, thread, _RESTS[ending.status], ending.interrupts)
    else:
        thread.graph = tx.graph_of(thread.last_run) if thread.last_run else thread.graph
        if ending.error and thread.rest == "idle":
            thread.rest, thread.error = "error", ending.error
    if not (ending.applied and thread.resumable):
        _erase_secrets(tx, thread, run)
    # Only this run's own question holds back a run that was posted after it.
    overtaken = thread.posted > run.number and (run.cancel is not None or not ending.applied)
    _release_unless_paused(tx, thread, abandon_pause=overtaken)


def settle(tx: Transaction, thread: Thread, rest: Rest, interrupts: bytes) -> None:
    """Record where a run or an edit has left the thread."""
    thread.rest, thread.resumable, thread.interrupts = rest, rest != "idle", interrupts
    _update(tx, thread)


def edited(tx: Transaction, thread: Thread, rest: Rest, interrupts: bytes) -> None:
    thread.error = thread.error if rest == "error" else None
    if rest == "idle":
        _give_up_resuming(tx, thread)
    settle(tx, thread, rest, interrupts)
    _release_unless_paused(tx, thread)


def request_drain(tx: Transaction, thread: Thread, run: Run, reason: str) -> None:
    if not run.ended:
        run.drain_reason = run.drain_reason or dumps(reason)
        tx.touch(thread, run)


def cancel(tx: Transaction, thread: Thread, run: Run, *, rollback: bool) -> None:
    """End a run that is waiting. One that is executing is told to stop, and ends itself."""
    if run.ended:
        return
    run.cancel = "rollback" if rollback else run.cancel or "keep"
    tx.touch(thread, run)
    if run.status == "pending":
        finish(tx, thread, run, _cut_short(tx, run, "cancelled"))


def _give_up_resuming(tx: Transaction, thread: Thread) -> None:
    """The run that last stopped on the thread has kept its secrets, for a resume to inherit."""
    if thread.resumable and thread.last_run:
        tx.load((), [thread.last_run])
        if stopped := tx.run(thread.last_run):
            _erase_secrets(tx, thread, stopped)


def _erase_secrets(tx: Transaction, thread: Thread, run: Run) -> None:
    if erased := without_secrets(run.options):
        tx.replace_options(thread, run, erased)


def _cut_short(
    tx: Transaction, run: Run, status: RunStatus, error: bytes | None = None
) -> RunOutcome:
    return RunOutcome(status=status, applied=tx.has_written(run), error=error)


def _add(tx: Transaction, thread: Thread, run: Run) -> None:
    thread.posted += 1
    run.number = thread.posted
    tx.add_run(run)
    _update(tx, thread)


def _release_unless_paused(tx: Transaction, thread: Thread, *, abandon_pause: bool = False) -> None:
    if thread.queued and (abandon_pause or thread.rest != "interrupted"):
        _release_next(tx, thread)
    _update(tx, thread)


def _release_next(tx: Transaction, thread: Thread) -> None:
    head = tx.first_queued(thread)
    thread.queued -= 1
    _hand_to(tx, thread, head)


def _hand_to(tx: Transaction, thread: Thread, run: Run) -> None:
    thread.holder, thread.graph = run.id, run.graph
    tx.mark_ready(run)
    _update(tx, thread)


def _update(tx: Transaction, thread: Thread) -> None:
    thread.status = "busy" if thread.holder else thread.rest
    thread.updated_at = now()
    tx.touch(thread)


def _move(run: Run, status: RunStatus) -> None:
    assert status in TRANSITIONS.get(run.status, ()), f"{run.status} can't become {status}"
    run.status = status
