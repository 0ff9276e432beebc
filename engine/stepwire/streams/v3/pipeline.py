"""Drives the transformers of one graph's stream.

Invariants:
- A transformer and its channels are known by their public methods alone, never by their class, so
  those written against LangGraph's base classes run too.
- Every transformer sees every event, even one that another has suppressed.
- Each is told once of the end, and its channels are closed after that.

Take one whose `init` returns `{"sizes": StreamChannel("sizes")}`, and whose `process` pushes 3 to
that channel. `run.extensions["sizes"]` yields 3, and the run gets the event `custom:sizes`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from stepwire.pregel.listeners import Namespace
from stepwire.streams.v3.pump import Pump
from stepwire.streams.v3.transformers import ProtocolEvent, StreamChannel

Factory: TypeAlias = Callable[[Namespace], Any]
"""Makes a transformer for a scope. A transformer's class is one."""

_CHANNEL_METHODS = ("push", "close", "fail")


def transformers_for(factories: Sequence[Factory], scope: Namespace) -> list[Any]:
    for factory in factories:
        if not callable(factory):
            raise TypeError(
                f"`transformers` takes classes, or functions of a scope, not {factory!r}: each "
                "subgraph needs a transformer of its own."
            )
    return [factory(scope) for factory in factories]


class Pipeline:
    """It adds the transformers' projections to `extensions`."""

    def __init__(
        self,
        transformers: Sequence[Any],
        pump: Pump,
        extensions: dict[str, Any],
        announce: Callable[[str, Any], None],
    ) -> None:
        self.native: set[str] = set()
        """The projections that are attributes of the run."""
        self._pump = pump
        self._announce = announce
        self._early = [item for item in transformers if item.before_builtins]
        self._late = [item for item in transformers if not item.before_builtins]
        self._channels: list[StreamChannel[Any]] = []
        self._scheduled: set[asyncio.Task[Any]] = set()
        for transformer in (*self._early, *self._late):
            self._register(transformer, extensions)

    async def process(self, event: ProtocolEvent, *, early: bool) -> bool:
        """Whether all those before the built-in projections, or all those after, keep the event."""
        is_kept = True
        for transformer in self._early if early else self._late:
            is_kept &= bool(await self._call(transformer, "process", event))
        return is_kept

    async def close(self, error: BaseException | None) -> BaseException | None:
        """End the transformers, and return the run's error or else the first of their own."""
        while scheduled := list(self._scheduled):
            for task in scheduled if error else ():
                task.cancel()
            await asyncio.wait(scheduled, return_when=asyncio.FIRST_EXCEPTION)
            for task in filter(asyncio.Task.done, scheduled):
                self._scheduled.discard(task)
                failure = None if task.cancelled() else task.exception()
                error = error or failure
        ending = ("fail", error) if error else ("finalize",)
        for transformer in (*self._early, *self._late):
            try:
                await self._call(transformer, *ending)
            except Exception as failure:
                error = error or failure
        for channel in self._channels:
            channel.close(error)
        return error

    async def _call(self, transformer: Any, method: str, *args: Any) -> Any:
        if self._pump.blocking:
            return getattr(transformer, method)(*args)
        return await getattr(transformer, f"a{method}")(*args)

    def _register(self, transformer: Any, extensions: dict[str, Any]) -> None:
        name = type(transformer).__name__
        if self._pump.blocking and _needs_event_loop(transformer):
            raise RuntimeError(f"{name} requires an async run: use astream_events().")
        transformer.schedule = partial(self._schedule, transformer.schedule)
        projections = transformer.init()
        if not isinstance(projections, dict):
            raise TypeError(f"{name}.init() must return a dict, not {type(projections).__name__}.")
        if taken := sorted(projections.keys() & extensions.keys()):
            raise ValueError(f"{name} has projections that conflict with others: {taken}.")
        is_native = getattr(transformer, "_native", False)
        for key, value in projections.items():
            is_channel = all(hasattr(value, method) for method in _CHANNEL_METHODS)
            extensions[key] = self._bind(value, is_native) if is_channel else value
        self.native.update(projections if is_native else ())
        if hasattr(transformer, "bind_pump"):  # It makes streams of another library's kind.
            transformer.bind_pump(self._pump)

    def _bind(self, given: Any, is_native: bool) -> StreamChannel[Any]:
        """A channel of another library is read through one of ours, to which its writes go."""
        channel = given
        if not isinstance(given, StreamChannel):
            channel = StreamChannel(getattr(given, "name", None))
            for method in _CHANNEL_METHODS:
                setattr(given, method, getattr(channel, method))
        event = channel.name if is_native else f"custom:{channel.name}"
        channel.bind(self._pump, None if channel.name is None else partial(self._announce, event))
        self._channels.append(channel)
        return self._channels[-1]

    def _schedule(
        self, schedule: Callable[..., asyncio.Task[Any]], *args: Any, **options: Any
    ) -> asyncio.Task[Any]:
        """A transformer's own `schedule`, whose task the run then answers for."""
        if self._pump.blocking:
            raise RuntimeError("schedule() requires an async run: use astream_events().")
        task = schedule(*args, **options)
        self._scheduled.add(task)
        task.add_done_callback(self._forget_if_successful)
        return task

    def _forget_if_successful(self, task: asyncio.Task[Any]) -> None:
        if task.cancelled() or task.exception() is None:
            self._scheduled.discard(task)


def _needs_event_loop(transformer: Any) -> bool:
    """An async method is overridden if a second class defines it, beside the base class."""
    classes = type(transformer).__mro__
    overrides = any(
        sum(method in vars(kind) for kind in classes) > 1
        for method in ("aprocess", "afinalize", "afail")
    )
    return bool(transformer.requires_async or (overrides and not transformer.supports_sync))
