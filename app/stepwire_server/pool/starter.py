"""Starts executors: all of them for a project that is loaded anew, and one more when needed."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from time import monotonic

from stepwire_server.errors import StartupError
from stepwire_server.pool.child import Child, Recipe
from stepwire_server.pool.connection import Backend

log = logging.getLogger(__name__)

_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 30
_CHANCE_FAILURES = 4
"""So many starts in a row may fail by chance, as when they are killed. They take a few seconds."""
_SLOWER_FACTOR = 5
"""A later start may take this many times as long as the first, beyond the executors' timeout."""


class Starter:
    """`on_unfit` is for each `Child`. `on_failure` is called while starts keep failing."""

    def __init__(
        self,
        backend: Backend,
        on_unfit: Callable[[Child, str, bool], None],
        on_failure: Callable[[], None],
    ) -> None:
        self._on_failure = on_failure
        self._backend = backend
        self._on_unfit = on_unfit

    async def start_anew(self, recipe: Recipe) -> list[Child]:
        """All start or none does. Later ones are made from the same recipe."""
        children = [Child(self._backend, self._on_unfit) for _ in range(recipe.settings.executors)]
        began = monotonic()
        try:
            async with asyncio.TaskGroup() as starts:
                for child in children:
                    starts.create_task(child.start(recipe))
        except BaseException as error:
            await asyncio.gather(*(child.stop() for child in children if child.is_ready))
            raise (error.exceptions[0] if isinstance(error, ExceptionGroup) else error) from None
        self._recipe, self._first_seconds = recipe, monotonic() - began
        return children

    async def start_another(self) -> Child:
        """The project loaded once, so what stops it now may pass, as a lack of memory does."""
        backoff, failures = _FIRST_BACKOFF_SECONDS, 0
        while True:
            recipe, child = self._recipe, Child(self._backend, self._on_unfit)
            limit = recipe.settings.executor_timeout_seconds + _SLOWER_FACTOR * self._first_seconds
            try:
                await asyncio.wait_for(child.start(recipe), limit)
            except (StartupError, TimeoutError) as error:
                if (failures := failures + 1) > _CHANCE_FAILURES:
                    self._on_failure()
                cause = str(error) or f"Loading the graphs took more than {limit:.0f} s."
                log.warning("An executor could not start, and is tried again. %s", cause)
                await asyncio.sleep(backoff)
                backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)
                continue
            if recipe is self._recipe:
                return child
            await child.stop()  # A reload has overtaken it.
