"""Steers one attempt in whichever executor gets it, and learns how it ended."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Protocol

from stepwire_server.executor.protocol import (
    Abort,
    Assignment,
    Drain,
    Ended,
    Message,
    Rejected,
    Report,
    Stored,
    is_progress,
)
from stepwire_server.json_text import error_json
from stepwire_server.model import RETURNED

_ABORT_SECONDS = 3.5
"""An executor answers an abort within 3 s, unless it is blocked."""

_keys = count()


class Quarantine:
    """Stands for an executor that only some suspects share, away from all other runs."""


@dataclass(frozen=True)
class Loss:
    """The attempt was cut off, as by a crash, and its executor will say no more of it."""

    crashes: int
    """How many executors in a row have now died under the run while it made no progress."""
    cause: str = ""
    """Why the executor went, if that was a crash."""
    was_alone: bool = False
    """Whether the executor crashed with no other run in it."""
    quarantine: Quarantine | None = None
    """Where the next attempt is to go."""


class Host(Protocol):
    """The executor that has an attempt."""

    def send(self, message: Message) -> None: ...

    def release(self, handle: Handle) -> None:
        """Nothing more is wanted of that attempt."""

    def abort_was_ignored(self) -> None: ...


class Handle:
    """It can be steered before it has an executor. `after` is how the last attempt was lost."""

    def __init__(
        self, on_report: Callable[[Report], None], timeout: float | None, after: Loss | None
    ) -> None:
        self.key = next(_keys)
        self._on_report = on_report
        self.outcome: asyncio.Future[Ended | Loss] = asyncio.get_running_loop().create_future()
        self.crashes = after.crashes if after else 0
        self.quarantine = after.quarantine if after else None
        self.is_suspended = False
        """Whether it is drained only so that another attempt can take over."""
        self.loss_unless_progress: Loss | None = None
        """What a suspension counts as if the attempt has got no further by then."""
        self._last_saves: int | None = None
        self._timeout = timeout
        self._host: Host | None = None
        self._drain_reason: str | None = None
        self._abort: Abort | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def has_begun(self) -> bool:
        """Whether its executor has reported anything."""
        return self._last_saves is not None

    def begin(self, host: Host, assignment: Assignment) -> None:
        self._host = host
        if self._drain_reason is not None:
            assignment = assignment._replace(drain_reason=self._drain_reason)
        host.send(assignment)
        if self._timeout:
            message = f"The run outlasted its timeout of {self._timeout} s."
            self._set_timer(self._timeout, lambda: self.abort(error_json("RunTimeout", message)))

    def report(self, report: Report) -> None:
        self._last_saves = report.saves
        self._on_report(report)

    def drain(self, reason: str) -> None:
        if self._abort is None and reason != self._drain_reason:
            self._drain_reason = reason
            self._send(Drain(self.key, reason))

    def suspend(self) -> None:
        """Stop after this step, and leave the run to another attempt."""
        if self._host is None:
            self.leave()
        elif self._drain_reason is None:
            self.is_suspended = True
            self.drain("shutdown")

    def abort(self, error: bytes | None = None) -> None:
        """Stop now. The attempt ends in good time, whether or not its executor answers."""
        if self._abort or self.outcome.done():
            return
        self._abort = Abort(self.key, error)
        if self._host is None:
            self.end(self._abort.ending)
        else:
            self._send(self._abort)
            self._set_timer(_ABORT_SECONDS, self._give_up)

    def leave(self) -> None:
        """Cut the attempt off, through no fault of its run."""
        self._send(Abort(self.key, None))
        self._send(Rejected(self.key))
        self.end(Loss(self.crashes, quarantine=self.quarantine))

    def confirm(self, reports: int) -> None:
        self._send(Stored(self.key, reports))

    def reject(self, error: bytes | None) -> None:
        """Nothing more of the attempt can be stored."""
        self.abort(error)
        self._send(Rejected(self.key))

    def end(self, outcome: Ended | Loss) -> None:
        if self.outcome.done():
            return
        self.outcome.set_result(self._counted_as(outcome))
        if self._timer:
            self._timer.cancel()
        host, self._host = self._host, None
        if host:
            host.release(self)
        del self._on_report  # It refers back to this handle, which would then outlive its run.

    def _counted_as(self, outcome: Ended | Loss) -> Ended | Loss:
        status = outcome.status if isinstance(outcome, Ended) else None
        if self._abort and status not in RETURNED:
            return self._abort.ending
        if status == "drained" and self.is_suspended and not is_progress(self._last_saves or 0):
            return self.loss_unless_progress or outcome
        return outcome

    def _give_up(self) -> None:
        if host := self._host:
            self.leave()
            host.abort_was_ignored()

    def _send(self, message: Message) -> None:
        if self._host:
            self._host.send(message)

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, callback)
