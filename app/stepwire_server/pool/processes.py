"""Keeps executor processes running, and replaces those that die or are no longer fit.

An executor leaves in one of two ways:

- It is *retired*. It gets no more work, its runs finish their step and go on elsewhere, and then it
  exits. No node is repeated, unless it outlasts the grace period.
- It *crashes*: it dies, or is killed for being frozen, blocked or too large. Its runs go on from
  their last checkpoint as suspects, and `suspects.py` says where.
"""

from __future__ import annotations

import asyncio
import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from stepwire_server.errors import NoExecutor
from stepwire_server.executor.calls import EditState, Request
from stepwire_server.executor.channel import ChannelClosed
from stepwire_server.executor.protocol import Assignment
from stepwire_server.graphs.config_file import apply_env, find_project
from stepwire_server.loops import BackgroundTasks
from stepwire_server.pool.child import Child, Recipe
from stepwire_server.pool.connection import Backend
from stepwire_server.pool.executors import Executors
from stepwire_server.pool.handle import Handle, Quarantine
from stepwire_server.pool.health import Ailment, diagnose
from stepwire_server.pool.quarantines import Quarantines
from stepwire_server.pool.starter import Starter
from stepwire_server.pool.suspects import losses
from stepwire_server.pool.waiting import Waiting
from stepwire_server.settings import Settings
from stepwire_server.telemetry.metrics import Metrics

T = TypeVar("T")
log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.25
_SHRINK_SECONDS = 2
"""How long the nodes of an executor that is too large get to finish."""
_REPLACEMENT_SECONDS = 30
"""How long a call waits for a replacement, or a retired executor stands in for one."""
_CALL_TRIES = 3


@dataclass
class _Standing:
    """What the pool holds against a running executor."""

    is_retired: bool = False
    is_stopping: bool = False
    fatal: Ailment | None = None


class ProcessPool(Executors):
    are_isolated = True

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        super().__init__()
        self._settings = settings
        self._metrics = metrics
        self._children: dict[Child, _Standing] = {}
        """Every executor that has loaded the project and not yet ended."""
        self._shared: list[Child] = []
        """Those that take new work."""
        self._waiting = Waiting()
        self._quarantines = Quarantines(lambda new: self._tasks.spawn(self._run_quarantine(new)))
        self._is_settled = asyncio.Event()
        """Whether there is a shared executor, or else no point in waiting for one."""
        self._is_short = asyncio.Event()
        self._tasks = BackgroundTasks()
        metrics.executor_memory.set_function(lambda: sum(map(Child.memory, self._children)))

    async def start(self, backend: Backend) -> None:
        self._backend = backend
        self._starter = Starter(backend, self._on_unfit, self._on_failed_start)
        await self.reload()
        self._tasks.spawn(self._keep_full())
        self._tasks.spawn(self._check_forever())

    async def reload(self) -> None:
        """The old executors are retired only once the new ones have loaded the project."""
        recipe = Recipe.of(self._settings, os.environ, find_project(self._settings.config))
        new = await self._starter.start_anew(recipe)
        apply_env(recipe.project)  # For the server's own sake, such as where to send its traces.
        for child in list(self._children):
            self._retire(child, self._settings.grace_seconds)
        for child in new:
            self._share(child)
        self._note_project(recipe.project)

    async def close(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*(child.stop() for child in self._children))

    def execute(self, handle: Handle, assignment: Assignment) -> None:
        if handle.quarantine:
            self._quarantines.execute(handle, assignment)
        elif self._shared:
            self._least_busy(assignment.thread_key).connection.execute(handle, assignment)
        else:
            self._waiting.execute(handle, assignment)

    async def call(self, request: Request[T], thread_key: int = 0) -> T:
        for _ in range(_CALL_TRIES):
            child = self._stand_in(request) or await self._shared_child(thread_key)
            with suppress(ChannelClosed):
                return await child.connection.call(request)
            self._withdraw(child)
        raise NoExecutor(f"{_CALL_TRIES} executors in a row died before they could answer")

    # Choosing an executor

    def _least_busy(self, thread_key: int) -> Child:
        """Of equals, always the same for a thread, since that one has its state at hand."""
        if len(self._shared) == 1:
            return self._shared[0]
        first = thread_key % len(self._shared)
        return min(
            self._shared[first:] + self._shared[:first],
            key=lambda child: (child.connection.silent_seconds > 1, len(child.connection.handles)),
        )

    async def _shared_child(self, thread_key: int) -> Child:
        while not self._shared:
            if self.are_down or not await self._wait_for_replacement():
                raise NoExecutor("none has started")
        return self._least_busy(thread_key)

    def _stand_in(self, request: Request[T]) -> Child | None:
        """Until its replacement is up, a retired executor answers all that needs no free loop."""
        if self._shared or isinstance(request, EditState):
            return None
        for child, standing in self._children.items():
            is_going = standing.is_stopping or child.connection.channel.closed.is_set()
            if standing.is_retired and not standing.fatal and not is_going:
                return child
        return None

    async def _wait_for_replacement(self) -> bool:
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._is_settled.wait(), _REPLACEMENT_SECONDS)
        return False

    # Adding executors

    async def _keep_full(self) -> NoReturn:
        while True:
            await self._is_short.wait()
            self._is_short.clear()
            while len(self._shared) < self._settings.executors:
                child = await self._starter.start_another()
                if len(self._shared) < self._settings.executors:
                    self._share(child)
                else:  # A reload has made up the number.
                    await child.stop()

    async def _run_quarantine(self, quarantine: Quarantine) -> None:
        child = await self._starter.start_another()
        self._adopt(child)
        self._quarantines.open(quarantine, child)
        await child.connection.until_idle()
        self._retire(child, grace_seconds=None)

    def _share(self, child: Child) -> None:
        self._adopt(child)
        self._shared.append(child)
        self._is_settled.set()
        self._serve(child.graphs)
        self._waiting.hand_to(self.execute)

    def _on_failed_start(self) -> None:
        """In a cluster, another server can then take the runs."""
        if not self._shared:
            self.are_down = True
            self._is_settled.set()
            for waiting in (self._waiting, *self._quarantines.waiting):
                waiting.hand_to(lambda handle, _: handle.leave())

    def _adopt(self, child: Child) -> None:
        self._children[child] = _Standing()
        self._tasks.spawn(self._see_off(child))

    # Ending executors

    async def _check_forever(self) -> NoReturn:
        """Silence is counted in checks, so that a server which was itself paused blames nobody."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            for child, standing in list(self._children.items()):
                if self._backend.is_available:  # A node may block while it waits for the database.
                    child.connection.silent_seconds += _CHECK_SECONDS
                if not standing.fatal and (ailment := diagnose(child, self._settings)):
                    self._treat(child, standing, ailment)

    def _treat(self, child: Child, standing: _Standing, ailment: Ailment) -> None:
        match ailment.remedy:
            case "kill":
                standing.fatal = ailment
                child.kill()
            case "retire_or_kill":
                standing.fatal = ailment
                for handle, loss in losses(child.connection, ailment.cause, will_repeat=True):
                    handle.loss_unless_progress = loss
                self._on_unfit(child, f"it {ailment.cause}", responds=True)
                self._retire(child, _SHRINK_SECONDS)
            case "retire":
                self._on_unfit(child, f"it {ailment.cause}", responds=True)

    def _on_unfit(self, child: Child, cause: str, responds: bool) -> None:
        """The nodes of one that responds are in no trouble, so they get all the time they need."""
        if (standing := self._children.get(child)) and not standing.is_retired:
            log.warning("Executor %d is replaced, since %s.", child.pid, cause)
            self._metrics.executor_replaced("retired")
            self._retire(child, None if responds else self._settings.grace_seconds)

    def _withdraw(self, child: Child) -> None:
        """Give it no more runs, and have it replaced if it was shared."""
        self._quarantines.close(child)
        if child in self._shared:
            self._shared.remove(child)
            self._is_short.set()
        if not self._shared and not self.are_down:
            self._is_settled.clear()

    def _retire(self, child: Child, grace_seconds: float | None) -> None:
        if standing := self._children.get(child):
            standing.is_retired = True
            self._withdraw(child)
            for handle in child.connection.handles.values():
                handle.suspend()
            self._tasks.spawn(self._stop_when_idle(child, standing, grace_seconds))

    async def _stop_when_idle(
        self, child: Child, standing: _Standing, seconds: float | None
    ) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(child.connection.until_idle(), seconds)
        if standing.fatal and child.connection.handles:
            child.kill()
            return
        for handle in list(child.connection.handles.values()):
            handle.leave()
        if not standing.fatal:
            await self._wait_for_replacement()
        standing.is_stopping = True
        await child.stop()

    async def _see_off(self, child: Child) -> None:
        ending = await child.wait()
        self._withdraw(child)
        standing, runs = self._children.pop(child), len(child.connection.handles)
        if standing.is_retired and not runs:
            return
        cause, _, will_repeat = standing.fatal or Ailment(ending, "kill", will_repeat=False)
        log.warning("Executor %d %s. Runs that it had: %d.", child.pid, cause, runs)
        self._metrics.executor_replaced("crashed")
        for handle, loss in losses(child.connection, cause, will_repeat=will_repeat):
            handle.end(loss)
