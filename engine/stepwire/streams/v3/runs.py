"""A run, or a subgraph's part of it, as a set of projections that share one execution."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Mapping
from functools import partial
from itertools import count
from time import time_ns
from typing import Any, Self

from stepwire.control import Interrupt
from stepwire.messages import CHUNK, message_to_wire
from stepwire.pregel.driver import Driver
from stepwire.pregel.listeners import Listener, Namespace
from stepwire.pregel.stream_queue import StreamQueue
from stepwire.scheduling import iterate, run_without_loop
from stepwire.streams.formats import v2_formatter
from stepwire.streams.v3.pump import Projection, Pump
from stepwire.streams.v3.replies import MessageStream

_LISTENER = Listener(frozenset({"values", "messages", "lifecycle"}), subgraphs=True)


class _RunStream:
    """`values` and `messages` are the graph's own, and `subgraphs` has a stream for each child.

    `lifecycle` tells of every subgraph below. Iterating the run itself gives all of its events.
    """

    graph_name: str | None = None
    trigger_call_id: str | None = None
    status = "started"
    error: str | None = None
    _has_begun = False

    def __init__(self, pump: Pump, path: Namespace) -> None:
        self.path = path
        self.values: Projection[Any] = Projection(pump)
        self.messages: Projection[MessageStream] = Projection(pump)
        self.subgraphs: Projection[_RunStream] = Projection(pump)
        self.lifecycle: Projection[dict[str, Any]] = Projection(pump)
        self.extensions: dict[str, Projection[Any]] = {
            name: getattr(self, name) for name in ("values", "messages", "lifecycle", "subgraphs")
        }
        self._events: Projection[dict[str, Any]] = Projection(pump)
        self._pump = pump
        self._sequence = count(1)
        self._children: dict[Namespace, _RunStream] = {}
        self._replies: dict[str, MessageStream] = {}
        self._latest: Any = None
        self._interrupts: dict[str, Interrupt] = {}
        self._lineage: tuple[_RunStream, ...] = (self,)

    @staticmethod
    def check(version: str, options: Mapping[str, Any]) -> None:
        if version != "v3":
            raise NotImplementedError(
                f"stream_events() has no version {version!r}: LangChain's callback events are not "
                'supported. For tokens, use stream(stream_mode="messages") or version="v3".'
            )
        if refused := sorted(options.keys() & {"stream_mode", "subgraphs"}):
            raise TypeError(
                f'stream_events(version="v3") does not accept {" or ".join(refused)}: read the '
                "run's `values`, `messages` and `subgraphs`, or call stream()."
            )

    @classmethod
    def over(cls, prepare: Callable[[StreamQueue], Driver], as_state: Callable[[Any], Any]) -> Self:
        """The stream of a run that has yet to start."""
        driver = prepare(StreamQueue(_LISTENER, v2_formatter(as_state)))
        pump = Pump(driver.stream(), blocking=driver.context.scheduler.blocking)
        root = cls(pump, driver.context.place.path)
        pump.deliver, pump.close = root._route, root._close
        return root

    async def _output(self) -> Any:
        await self._events.wait()
        return self._latest

    async def _open_interrupts(self) -> list[Interrupt]:
        await self._events.wait()
        return list(self._interrupts.values())

    def _route(self, part: dict[str, Any]) -> None:
        """Give an event to the stream of the graph in which it arose."""
        ns, mode, data = part["ns"], part["type"], part["data"]
        if mode == "lifecycle" and data["event"] == "started":
            self._open_child(ns, data)
        owner = self._children.get(ns, self)
        if mode == "values":
            owner._take_values(data, part["interrupts"])
        elif mode == "messages":
            owner._take_message(*data)
        else:
            for ancestor in owner._lineage[:-1]:
                ancestor.lifecycle.push(data)
                ancestor._log("lifecycle", ancestor.path, data)
            if data["event"] == "started":
                owner._lineage[-2].subgraphs.push(owner)
            elif self._children.pop(ns, None):
                owner.status, owner.error = data["event"], data.get("error")
                owner._close(None if owner.error is None else RuntimeError(owner.error))

    def _open_child(self, ns: Namespace, data: dict[str, Any]) -> None:
        # A node's second subgraph has the path of its first, with a number added.
        parent = self._children.get(ns[: -2 if ns[-1].isdigit() else -1], self)
        child = self._children[ns] = type(self)(self._pump, ns)
        child.graph_name, child.trigger_call_id = data["graph_name"], data["trigger_call_id"]
        child._lineage = (*parent._lineage, child)

    def _take_values(self, values: Any, interrupts: tuple[Interrupt, ...]) -> None:
        self._close_replies(None)
        self._latest = values
        self._interrupts |= {item.id: item for item in interrupts}
        if self._has_begun or len(self._lineage) == 1:  # A subgraph's begin after its input.
            self.values.push(values)
        self._has_begun = True
        for run in self._lineage:
            run._log("values", self.path, values, interrupts=interrupts)

    def _take_message(self, message: Any, metadata: dict[str, Any]) -> None:
        wire = message_to_wire(message)
        shown = [] if wire["type"] == "tool" else [message]
        if wire["type"] in ("ai", CHUNK):
            reply = self._replies.get(wire["id"])
            if reply is None:
                reply = MessageStream(self._pump, wire["id"], metadata["langgraph_node"], self.path)
                self._replies[wire["id"]] = reply
                self.messages.push(reply)
            events = reply.feed(message, wire) if not reply.done else []
            shown = events if wire["type"] == CHUNK else shown
        for item in shown:
            for run in self._lineage:
                run._log("messages", self.path, (item, metadata))

    def _log(self, method: str, ns: Namespace, data: Any, **more: Any) -> None:
        params = {"namespace": list(ns), "timestamp": time_ns() // 1_000_000, "data": data, **more}
        self._events.push(
            {"type": "event", "method": method, "params": params, "seq": next(self._sequence)}
        )

    def _close_replies(self, error: BaseException | None) -> None:
        """A reply that its step leaves unfinished, as a failed attempt does, ends where it is."""
        for reply in self._replies.values():
            reply.close(error)
        self._replies.clear()

    def _close(self, error: BaseException | None) -> None:
        self._close_replies(error)
        for projection in (self._events, *self.extensions.values()):
            projection.close(error)
        for child in self._children.values():
            child._close(error)


class GraphRunStream(_RunStream):
    """A run that advances as any of its projections is read. Leaving its `with` block ends it."""

    @property
    def output(self) -> Any:
        """The last values, once the run has ended or paused."""
        return run_without_loop(self._output())

    @property
    def interrupts(self) -> list[Interrupt]:
        return run_without_loop(self._open_interrupts())

    @property
    def interrupted(self) -> bool:
        return bool(self.interrupts)

    def abort(self) -> None:
        run_without_loop(self._pump.abort())

    def interleave(self, *names: str) -> Iterator[tuple[str, Any]]:
        """`(name, item)` for the items of several projections, in the order of their arrival."""
        queue: deque[tuple[str, Any]] = deque()
        for name in names:
            take = partial(lambda name, item: queue.append((name, item)), name)
            self.extensions[name].subscribe(take)
        return iterate(self.extensions[names[0]].drain(queue)) if names else iter(())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if len(self._lineage) == 1:
            self.abort()


class AsyncGraphRunStream(_RunStream):
    """As `GraphRunStream`, with `async for` and `await`. Several tasks may read it at once."""

    async def output(self) -> Any:
        return await self._output()

    async def interrupts(self) -> list[Interrupt]:
        return await self._open_interrupts()

    async def interrupted(self) -> bool:
        return bool(await self._open_interrupts())

    async def abort(self) -> None:
        await self._pump.abort()

    def __aiter__(self) -> AsyncGenerator[dict[str, Any]]:
        return self._events.__aiter__()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if len(self._lineage) == 1:
            await self.abort()
