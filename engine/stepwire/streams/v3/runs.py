"""A run, or a subgraph's part of it, as a set of projections that share one execution."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from time import time_ns
from typing import Any, Self

from stepwire.control import Interrupt
from stepwire.messages import CHUNK, message_to_wire
from stepwire.pregel.driver import Driver
from stepwire.pregel.listeners import Listener, Namespace, mode_set
from stepwire.pregel.stream_queue import StreamQueue
from stepwire.scheduling import iterate, run_without_loop
from stepwire.streams.formats import v2_formatter
from stepwire.streams.v3.pipeline import Factory, Pipeline, transformers_for
from stepwire.streams.v3.pump import Projection, Pump
from stepwire.streams.v3.replies import MessageStream
from stepwire.streams.v3.transformers import ProtocolEvent

_BUILT_IN_MODES = frozenset({"values", "messages", "lifecycle"})


class _RunStream:
    """`values` and `messages` are the graph's own, and `subgraphs` has a stream for each child.

    `lifecycle` tells of every subgraph below. Iterating the run itself gives all of its events.
    Each of these streams has transformers of its own, which see the events of its graph and of
    those below, and whose projections are in `extensions`.
    """

    graph_name: str | None = None
    trigger_call_id: str | None = None
    status = "started"
    error: str | None = None
    _has_begun = False

    def __init__(
        self, pump: Pump, path: Namespace, factories: Sequence[Factory], transformers: Sequence[Any]
    ) -> None:
        self.path = path
        self.values: Projection[Any] = Projection(pump)
        self.messages: Projection[MessageStream] = Projection(pump)
        self.subgraphs: Projection[_RunStream] = Projection(pump)
        self.lifecycle: Projection[dict[str, Any]] = Projection(pump)
        self.extensions: dict[str, Any] = {
            name: getattr(self, name) for name in ("values", "messages", "lifecycle", "subgraphs")
        }
        self._events: Projection[ProtocolEvent] = Projection(pump)
        self._pump = pump
        self._sequence = count(1)
        self._children: dict[Namespace, _RunStream] = {}
        self._replies: dict[str, MessageStream] = {}
        self._latest: Any = None
        self._interrupts: dict[str, Interrupt] = {}
        self._lineage: tuple[_RunStream, ...] = (self,)
        self._factories = factories
        self._pipeline = Pipeline(transformers, pump, self.extensions, self._announce)

    def __getattr__(self, name: str) -> Any:
        """A native transformer's projections are attributes too."""
        if name != "_pipeline" and name in self._pipeline.native:
            return self.extensions[name]
        raise AttributeError(f"The run has no projection {name!r}. Pass its transformer.")

    @staticmethod
    def check(version: str, options: Mapping[str, Any]) -> None:
        if version != "v3":
            raise NotImplementedError(
                f'There is no version {version!r} here. stream_events() takes version="v3", and '
                'astream_events() takes "v2" or "v3". For tokens, stream_mode="messages" will do.'
            )
        if refused := sorted(options.keys() & {"stream_mode", "subgraphs"}):
            raise TypeError(
                f'stream_events(version="v3") does not accept {" or ".join(refused)}: read the '
                "run's `values`, `messages` and `subgraphs`, or call stream()."
            )

    @classmethod
    def over(
        cls,
        prepare: Callable[[StreamQueue], Driver],
        as_state: Callable[[Any], Any],
        factories: Sequence[Factory],
    ) -> Self:
        """The stream of a run that has yet to start."""
        transformers = transformers_for(factories, ())
        wanted = mode_set([mode for item in transformers for mode in item.required_stream_modes])
        listener = Listener(_BUILT_IN_MODES | wanted, subgraphs=True)
        driver = prepare(StreamQueue(listener, v2_formatter(as_state)))
        if path := driver.context.place.path:  # It has turned out to be a subgraph.
            transformers = transformers_for(factories, path)
        pump = Pump(driver.stream(), blocking=driver.context.scheduler.blocking)
        root = cls(pump, path, factories, transformers)
        pump.deliver, pump.close = root._route, root._close
        return root

    async def _output(self) -> Any:
        await self._events.wait()
        return self._latest

    async def _open_interrupts(self) -> list[Interrupt]:
        await self._events.wait()
        return list(self._interrupts.values())

    async def _route(self, part: dict[str, Any]) -> None:
        """Give an event to the stream of the graph in which it arose."""
        ns, mode, data = part["ns"], part["type"], part["data"]
        if mode == "lifecycle":
            await self._take_lifecycle(ns, data)
            return
        owner = self._children.get(ns, self)
        if mode == "values":
            await owner._publish(mode, data, owner._show_values, interrupts=part["interrupts"])
        elif mode == "messages":
            await owner._take_message(*data)
        else:
            await owner._publish(mode, data)

    async def _take_lifecycle(self, ns: Namespace, data: dict[str, Any]) -> None:
        if data["event"] == "started":
            self._open_child(ns, data)
        owner = self._children.get(ns, self)
        for ancestor in owner._lineage[:-1]:
            ancestor.lifecycle.push(data)
            ancestor._announce("lifecycle", data)
        if data["event"] == "started":
            owner._lineage[-2].subgraphs.push(owner)
        elif self._children.pop(ns, None):
            owner.status, owner.error = data["event"], data.get("error")
            await owner._close(None if owner.error is None else RuntimeError(owner.error))

    def _open_child(self, ns: Namespace, data: dict[str, Any]) -> None:
        # A node's second subgraph has the path of its first, with a number added.
        parent = self._children.get(ns[: -2 if ns[-1].isdigit() else -1], self)
        transformers = transformers_for(self._factories, ns)
        child = self._children[ns] = type(self)(self._pump, ns, self._factories, transformers)
        child.graph_name, child.trigger_call_id = data["graph_name"], data["trigger_call_id"]
        child._lineage = (*parent._lineage, child)

    async def _take_message(self, message: Any, metadata: dict[str, Any]) -> None:
        wire = message_to_wire(message)
        if wire["type"] == CHUNK:
            reply = self._reply(wire["id"], metadata)
            # Transformers tell replies apart by `run_id`, as when they hold back each one's text.
            metadata = metadata | {"run_id": reply.message_id}
            for event in () if reply.done else reply.feed(message, wire):
                await self._publish("messages", (event, metadata), partial(self._show_part, reply))
        elif wire["type"] != "tool":
            await self._publish("messages", (message, metadata), self._show_whole)

    async def _publish(
        self, method: str, data: Any, show: Callable[[Any], None] | None = None, **more: Any
    ) -> None:
        """Pass an event through the transformers of this stream and of those above it.

        `show` feeds a built-in projection, with the event as the early transformers leave it.
        """
        event = self._event(method, data, **more)
        kept = [await run._pipeline.process(event, early=True) for run in self._lineage]
        if show:
            show(event["params"])
        for run, is_kept in zip(reversed(self._lineage), reversed(kept), strict=True):
            # A run's own events tell of tasks as `lifecycle`.
            if await run._pipeline.process(event, early=False) and is_kept and method != "tasks":
                run._log(event)

    def _show_values(self, params: dict[str, Any]) -> None:
        self._close_replies(None)
        self._latest = params["data"]
        self._interrupts |= {item.id: item for item in params["interrupts"]}
        if self._has_begun or len(self._lineage) == 1:  # A subgraph's begin after its input.
            self.values.push(self._latest)
        self._has_begun = True

    def _show_part(self, reply: MessageStream, params: dict[str, Any]) -> None:
        self._record(reply, [params["data"][0]])

    def _show_whole(self, params: dict[str, Any]) -> None:
        message, metadata = params["data"]
        if message is not None and (wire := message_to_wire(message))["type"] == "ai":
            reply = self._reply(wire["id"], metadata)
            self._record(reply, [] if reply.done else reply.feed(message, wire))

    def _record(self, reply: MessageStream, events: list[dict[str, Any]]) -> None:
        # A transformer hides a reply by giving it the role of a tool.
        if events and not reply.items and events[0].get("role") != "tool":
            self.messages.push(reply)
        reply.record(events)

    def _reply(self, message_id: str, metadata: dict[str, Any]) -> MessageStream:
        if message_id not in self._replies:
            node = metadata["langgraph_node"]
            self._replies[message_id] = MessageStream(self._pump, message_id, node, self.path)
        return self._replies[message_id]

    def _announce(self, method: str, data: Any) -> None:
        """Add an event of this stream's own, which no transformer sees."""
        self._log(self._event(method, data))

    def _event(self, method: str, data: Any, **more: Any) -> ProtocolEvent:
        params = {"namespace": list(self.path), "timestamp": time_ns() // 1_000_000, "data": data}
        return {"type": "event", "method": method, "params": params | more}

    def _log(self, event: ProtocolEvent) -> None:
        self._events.push({**event, "seq": next(self._sequence)})

    def _close_replies(self, error: BaseException | None) -> None:
        """A reply that its step leaves unfinished, as a failed attempt does, ends where it is."""
        for reply in self._replies.values():
            reply.close(error)
        self._replies.clear()

    async def _close(self, error: BaseException | None) -> None:
        for child in self._children.values():
            await child._close(error)
        error = await self._pipeline.close(error)
        self._close_replies(error)
        for projection in (
            self._events,
            self.values,
            self.messages,
            self.subgraphs,
            self.lifecycle,
        ):
            projection.close(error)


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

    def __iter__(self) -> Iterator[ProtocolEvent]:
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

    def __aiter__(self) -> AsyncGenerator[ProtocolEvent]:
        return self._events.__aiter__()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if len(self._lineage) == 1:
            await self.abort()
