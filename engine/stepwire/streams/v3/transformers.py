"""What a program writes in order to give a run a projection of its own."""

from __future__ import annotations

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, Literal, NotRequired, TypedDict, TypeVar

from stepwire.streams.v3.pump import Projection, Pump

T = TypeVar("T")

_logger = logging.getLogger("stepwire")


class ProtocolEvent(TypedDict):
    """`method` is a stream mode, and `params` has the `namespace`, `timestamp` and `data`."""

    type: Literal["event"]
    method: str
    params: dict[str, Any]
    seq: NotRequired[int]


class StreamChannel(Projection[T]):
    """A transformer's projection. With a `name`, its items are among the run's events too."""

    _announce: Callable[[T], None] | None = None

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def bind(self, pump: Pump, announce: Callable[[T], None] | None = None) -> None:
        """Join a run, which from now on advances as the channel is read."""
        self._pump, self._announce = pump, announce

    def sibling(self) -> StreamChannel[Any]:
        """Another channel of the same run, for an item that is itself a stream."""
        channel: StreamChannel[Any] = StreamChannel()
        channel.bind(self._pump)
        return channel

    def push(self, item: T) -> None:
        super().push(item)
        if self._announce:
            self._announce(item)

    def fail(self, error: BaseException) -> None:
        self.close(error)


class StreamTransformer(ABC):
    """Sees a run's events, and makes projections of them.

    One is made for the run and one for each subgraph, whose namespace is its `scope`. With
    `_native = True`, its projections are attributes of the run as well as `extensions`.
    """

    required_stream_modes: ClassVar[tuple[str, ...]] = ()
    """The modes that it needs beside `values` and `messages`."""
    before_builtins: ClassVar[bool] = False
    """Whether its edits to events show in the run's `values` and `messages`."""
    requires_async: ClassVar[bool] = False
    supports_sync: ClassVar[bool] = False
    """Whether it can serve a blocking run although it overrides an async method."""

    def __init__(self, scope: tuple[str, ...] = ()) -> None:
        self.scope = scope

    @abstractmethod
    def init(self) -> dict[str, Any]:
        """The projections, by name. The channels among them are closed when the run ends."""

    def process(self, event: ProtocolEvent) -> bool:
        """Take an event, and say whether it stays among the run's events."""
        raise NotImplementedError(f"{type(self).__name__} must override process() or aprocess().")

    def finalize(self) -> None:  # noqa: B027
        """The run has ended or paused."""

    def fail(self, err: BaseException) -> None:  # noqa: B027
        """The run has failed."""

    async def aprocess(self, event: ProtocolEvent) -> bool:
        return self.process(event)

    async def afinalize(self) -> None:
        self.finalize()

    async def afail(self, err: BaseException) -> None:
        self.fail(err)

    def schedule(
        self, coro: Coroutine[Any, Any, Any], *, on_error: Literal["log", "raise"] = "log"
    ) -> asyncio.Task[Any]:
        """Start work that an async run waits for before it ends, and cancels if it fails."""
        return asyncio.create_task(coro if on_error == "raise" else _logging_errors(coro))


async def _logging_errors(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except Exception:
        _logger.exception("Work that a stream transformer scheduled has failed.")
