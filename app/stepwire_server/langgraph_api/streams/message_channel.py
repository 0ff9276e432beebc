"""Messages as the events of the event protocol's `messages` and `tools` channels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from stepwire import BlockEvents, is_message
from stepwire.messages import Reply
from stepwire_server.json_text import loads
from stepwire_server.langgraph_api.messages import Message, read_wired, wire_message
from stepwire_server.langgraph_api.streams.protocol_event import Namespace, ProtocolEvent
from stepwire_server.storage.events import Event


class _OpenMessage:
    """A reply, with those of its protocol events that have not been sent."""

    def __init__(self, event: Event) -> None:
        self.blocks = BlockEvents()
        self.ns = event.ns
        self.node = loads(event.metadata.data).get("langgraph_node") if event.metadata else None
        self.unsent: list[ProtocolEvent] = []
        self.finished = False

    def add(self, chunk: Message) -> None:
        self._queue(self.blocks.feed(chunk))

    def finish(self) -> None:
        self._queue(self.blocks.finish())

    def fail(self, reason: str) -> None:
        self._queue([{"event": "error", "message": reason}])
        self.finished = True

    def _queue(self, events: Iterable[dict[str, Any]]) -> None:
        """Once the reply is whole, its tool calls start."""
        for data in events:
            self.unsent.append(ProtocolEvent("messages", self.ns, data, self.node))
        if self.blocks.done:
            self.finished = True
            self.unsent += [
                ProtocolEvent("tools", self.ns, _tool_start(call), self.node)
                for call in self.blocks.reply.message()["tool_calls"]
            ]


class MessageChannel:
    """Sends each namespace's replies one at a time, since only a reply's first event names it."""

    def __init__(self) -> None:
        self.unsaved: list[Reply] = []
        """The root graph's replies since its state last changed."""
        self._queues: dict[Namespace, dict[str | None, _OpenMessage]] = {}
        self._started_calls: set[str] = set()
        self._searched: Event | None = None
        self._calls_found: dict[str, Message] = {}

    def add(self, event: Event, state: Event | None) -> Iterator[ProtocolEvent]:
        chunk, ns = wire_message(loads(event.data)), event.ns
        if chunk["type"] == "tool":
            if chunk["tool_call_id"] not in self._started_calls:
                # It was called in the run that asked for approval, which the client may not know.
                yield ProtocolEvent("tools", ns, _tool_start(self._call_of(chunk, state)))
            yield ProtocolEvent("tools", ns, _tool_outcome(chunk))
        elif chunk["type"] != "remove":
            queue, message_id = self._queues.setdefault(ns, {}), chunk.get("id")
            if is_new := message_id not in queue:
                queue[message_id] = _OpenMessage(event)
            queue[message_id].add(chunk)
            if is_new and not ns:
                self.unsaved.append(queue[message_id].blocks.reply)
            yield from self._flush(ns)

    def close(self, failure: str | None, only: Namespace | None = None) -> Iterator[ProtocolEvent]:
        """End the replies that are open, since their step or their run has."""
        for ns in list(self._queues) if only is None else [only]:
            for message in self._queues.get(ns, {}).values():
                if not message.finished:
                    message.finish() if failure is None else message.fail(failure)
            yield from self._flush(ns)

    def _call_of(self, result: Message, state: Event | None) -> Message:
        """The call that a tool's result answers. A state is searched once for all of them."""
        if state is not self._searched:
            self._searched, self._calls_found = state, _calls_in(state)
        call_id = result["tool_call_id"]
        return self._calls_found.get(call_id) or {"id": call_id, "name": result.get("name")}

    def _flush(self, ns: Namespace) -> Iterator[ProtocolEvent]:
        queue = self._queues.get(ns, {})
        while queue:
            message_id, message = next(iter(queue.items()))
            unsent, message.unsent = message.unsent, []
            yield from unsent
            if not message.finished:
                return
            self._started_calls.update(
                event.data["tool_call_id"] for event in unsent if event.method == "tools"
            )
            del queue[message_id]
        self._queues.pop(ns, None)


def _calls_in(state: Event | None) -> dict[str, Message]:
    """The tool calls that a state's messages have made, by id."""
    values = read_wired("values", state.data) if state else None
    messages = values.get("messages") if isinstance(values, dict) else None
    return {
        str(call.get("id")): call
        for message in filter(is_message, messages if isinstance(messages, list) else ())
        for call in message.get("tool_calls") or ()
        if isinstance(call, dict)
    }


def _tool_start(call: Message) -> dict[str, Any]:
    about = {"tool_call_id": call["id"], "tool_name": call.get("name")}
    return {"event": "tool-started", **about, "input": call.get("args")}


def _tool_outcome(message: Message) -> dict[str, Any]:
    about = {"tool_call_id": message["tool_call_id"]}
    if message.get("status") == "error":
        return {"event": "tool-error", **about, "message": str(message["content"])}
    return {"event": "tool-finished", **about, "output": message}
