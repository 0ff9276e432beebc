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

from stepwire_server.errors import NoExecutor, StartupError
from stepwire_server.executor.calls import Request
from stepwire_server.executor.channel import ChannelClosed
from stepwire_server.executor.protocol import Assignment
from stepwire_server.graphs.config_file import apply_env, find_project
from stepwire_server.loops import BackgroundTasks
from stepwire_server.pool.child import FROZEN_SECONDS, Child, Recipe
from stepwire_server.pool.connection import Backend
from stepwire_server.pool.executors import Executors
from stepwire_server.pool.handle import Handle, Quarantine
from stepwire_server.pool.suspects import losses
from stepwire_server.settings import Settings
from stepwire_server.telemetry.metrics import Metrics

T = TypeVar("T")
log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.25
_SHRINK_SECONDS = 2
"""How long the nodes of an executor that is too large get to finish."""
_CALL_WAIT_SECONDS = 30
_CALL_TRIES = 3
_LONGEST_BACKOFF_SECONDS = 30
_MOST_QUARANTINES = 8


@dataclass
class _Standing:
    """What the pool holds against a running executor."""

    is_retired: bool = False
    killed_because: str | None = None
    will_repeat: bool = False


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
        self._quarantined: dict[Quarantine, Child] = {}
        self._waiting: dict[Quarantine | None, list[tuple[Handle, Assignment]]] = {}
        """Attempts whose executor is still starting, by their quarantine."""
        self._has_shared = asyncio.Event()
        self._is_short = asyncio.Event()
        self._quarantine_places = asyncio.Semaphore(_MOST_QUARANTINES)
        self._failure: StartupError | None = None
        self._tasks = BackgroundTasks()
        metrics.executor_memory.set_function(lambda: sum(map(Child.memory, self._children)))

    async def start(self, backend: Backend) -> None:
        self._backend = backend
        await self.reload()
        self._tasks.spawn(self._keep_full())
        self._tasks.spawn(self._check_forever())

    async def reload(self) -> None:
        """Load the project as it is now, in new executors, and only then retire the old ones.

        If it can't be loaded, this raises `StartupError`, and the old ones go on.
        """
        environment = dict(os.environ)
        recipe = Recipe(self._settings, environment, find_project(self._settings.config))
        starts = [self._start_child(recipe) for _ in range(self._settings.executors)]
        results = await asyncio.gather(*starts, return_exceptions=True)
        new = [result for result in results if isinstance(result, Child)]
        for error in (result for result in results if isinstance(result, BaseException)):
            await asyncio.gather(*(child.stop() for child in new))
            raise error
        apply_env(recipe.project)  # For the server's own sake, such as where to send its traces.
        self._recipe, old = recipe, list(self._children)
        for child in old:
            self._retire(child, self._settings.grace_seconds)
        for child in new:
            self._share(child)

    async def close(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*(child.stop() for child in self._children))

    def execute(self, handle: Handle, assignment: Assignment) -> None:
        quarantine = handle.quarantine
        if quarantine is None and self._shared:
            self._least_busy(assignment.thread_key).connection.execute(handle, assignment)
        elif quarantine and quarantine in self._quarantined:
            self._quarantined[quarantine].connection.execute(handle, assignment)
        else:
            if quarantine and quarantine not in self._waiting:
                self._tasks.spawn(self._open_quarantine(quarantine))
            self._waiting.setdefault(quarantine, []).append((handle, assignment))

    async def call(self, request: Request[T], thread_key: int = 0) -> T:
        for _ in range(_CALL_TRIES):
            if not self._shared:
                await self._wait_for_shared()
            with suppress(ChannelClosed):
                child = self._least_busy(thread_key)
                return await child.connection.call(request)
            self._withdraw(child)
        raise NoExecutor(f"{_CALL_TRIES} executors in a row died before they could answer")

    @property
    def trouble(self) -> str | None:
        if self._failure and not self._shared:
            return "No executor can load the graphs. The server's log has the cause."
        return None

    # Giving out work

    def _least_busy(self, thread_key: int) -> Child:
        """Of equals, always the same for a thread, since that one has its state at hand."""
        if len(self._shared) == 1:
            return self._shared[0]
        first = thread_key % len(self._shared)
        return min(
            self._shared[first:] + self._shared[:first],
            key=lambda child: (child.connection.silent_seconds > 1, len(child.connection.handles)),
        )

    async def _wait_for_shared(self) -> None:
        try:
            async with asyncio.timeout(0 if self.trouble else _CALL_WAIT_SECONDS):
                while not self._shared:
                    await self._has_shared.wait()
        except TimeoutError:
            raise NoExecutor("none has started") from None

    def _begin_waiting(self, quarantine: Quarantine | None) -> None:
        for handle, assignment in self._waiting.pop(quarantine, ()):
            if not handle.outcome.done():
                self.execute(handle, assignment)

    # Starting executors

    async def _start_child(self, recipe: Recipe) -> Child:
        child = Child(self._backend, self._on_unfit)
        await child.start(recipe)
        return child

    async def _start_in_the_end(self) -> Child:
        """The project loaded once, so what stops it now may pass, as a lack of memory does."""
        seconds = _CHECK_SECONDS
        while True:
            recipe = self._recipe
            try:
                child = await self._start_child(recipe)
            except StartupError as error:
                self._failure = error
                log.warning("An executor could not start, and is tried again. %s", error)
                await asyncio.sleep(seconds)
                seconds = min(seconds * 2, _LONGEST_BACKOFF_SECONDS)
                continue
            self._failure = None
            if recipe is self._recipe:
                return child
            await child.stop()  # A reload has overtaken it.

    async def _keep_full(self) -> NoReturn:
        while True:
            await self._is_short.wait()
            self._is_short.clear()
            while len(self._shared) < self._settings.executors:
                child = await self._start_in_the_end()
                if len(self._shared) < self._settings.executors:
                    self._share(child)
                else:
                    await child.stop()

    async def _open_quarantine(self, quarantine: Quarantine) -> None:
        async with self._quarantine_places:
            self._quarantined[quarantine] = child = await self._start_in_the_end()
            self._adopt(child)
            self._begin_waiting(quarantine)
            await child.connection.until_idle()
            self._retire(child, grace_seconds=None)
            await child.wait()

    def _share(self, child: Child) -> None:
        self._adopt(child)
        self._shared.append(child)
        self._has_shared.set()
        self._serve(child.graphs)
        self._begin_waiting(None)

    def _adopt(self, child: Child) -> None:
        self._children[child] = _Standing()
        self._tasks.spawn(self._see_off(child))

    # Ending executors

    def _withdraw(self, child: Child) -> None:
        """Give it no more work, and have it replaced if it was shared."""
        self._quarantined = {key: it for key, it in self._quarantined.items() if it is not child}
        if child in self._shared:
            self._shared.remove(child)
            self._is_short.set()
        if not self._shared:
            self._has_shared.clear()

    def _on_unfit(self, child: Child, cause: str, responds: bool) -> None:
        """The nodes of one that responds are in no trouble, so they get all the time they need."""
        if (standing := self._children.get(child)) and not standing.is_retired:
            log.warning("Executor %d is replaced, since %s.", child.pid, cause)
            self._metrics.executor_replaced("retired")
            self._retire(child, None if responds else self._settings.grace_seconds)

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
        if standing.killed_because and child.connection.handles:
            child.kill()
            return
        for handle in list(child.connection.handles.values()):
            handle.leave()
        await child.stop()

    async def _see_off(self, child: Child) -> None:
        ending = await child.wait()
        self._withdraw(child)
        standing = self._children.pop(child)
        suspects = list(child.connection.handles.values())
        if standing.is_retired and not suspects:
            return
        cause = standing.killed_because or ending
        log.warning("Executor %d %s. Runs that it had: %d.", child.pid, cause, len(suspects))
        self._metrics.executor_replaced("crashed")
        for handle, loss in losses(suspects, cause, will_repeat=standing.will_repeat):
            handle.end(loss)

    # Checking their health

    async def _check_forever(self) -> NoReturn:
        """Silence is counted in checks, so that a server which was itself paused blames nobody."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            for child, standing in list(self._children.items()):
                if self._backend.is_available:  # A node may block while it waits for the database.
                    child.connection.silent_seconds += _CHECK_SECONDS
                if not standing.killed_because:
                    self._check(child, standing)

    def _check(self, child: Child, standing: _Standing) -> None:
        connection, settings = child.connection, self._settings
        memory_limit, timeout = settings.executor_memory_bytes, settings.executor_timeout_seconds
        if connection.silent_seconds > FROZEN_SECONDS and child.is_frozen():
            standing.killed_because = "was frozen"
            child.kill()
        elif memory_limit and connection.has_worked and child.memory() > memory_limit:
            standing.killed_because = f"used more than {memory_limit} bytes of memory"
            standing.will_repeat = True
            self._on_unfit(child, f"it {standing.killed_because}", True)
            self._retire(child, _SHRINK_SECONDS)
        elif connection.silent_seconds > timeout and len(connection.handles) != 1:
            standing.killed_because = f"was blocked for more than {timeout:g} s"
            standing.will_repeat = True
            child.kill()
        elif connection.silent_seconds > timeout and child in self._shared:
            # It holds up only the run that blocks it, which may take as long as it likes.
            self._on_unfit(child, f"a run has blocked it for {timeout:g} s", True)
