"""The events of the event protocol before they are numbered, and those that messages give."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from stepwire import is_message
from stepwire_server.json_text import loads
from stepwire_server.langgraph_api.messages import wire_json, wire_message
from stepwire_server.langgraph_api.streams.replies import Message, Reply
from stepwire_server.storage.events import Event

_ROLES = ("ai", "human", "system")

Namespace: TypeAlias = tuple[str, ...]


class Note(NamedTuple):
    method: str
    ns: Namespace
    data: Any
    """If it is an `Event`, that is translated only once somebody wants it."""
    node: str | None = None


class _Speech:
    """A reply, with those of its notes that have not been sent."""

    def __init__(self, first: Message, event: Event) -> None:
        self.reply = Reply(first)
        self.ns = event.ns
        self.node = loads(event.metadata.data).get("langgraph_node") if event.metadata else None
        self.unsent: list[Note] = []
        role = first["type"] if first["type"] in _ROLES else "ai"
        self._say("message-start", role=role, id=first.get("id"))

    def add(self, chunk: Message) -> None:
        for block, text in self.reply.add(chunk):
            if text is None:
                self._say("content-block-start", index=block.index, content=block.start)
            else:
                self._say("content-block-delta", index=block.index, delta=block.delta(text))
        if self.reply.finished:
            self.finish()

    def finish(self) -> None:
        self.reply.finished = True
        wholes = [block.whole() for block in self.reply.blocks.values()]
        for index, whole in enumerate(wholes):
            self._say("content-block-finish", index=index, content=whole)
        usage = self.reply.fields["usage_metadata"]
        self._say("message-finish", **({"usage": usage} if usage else {}))
        calls = (call for call in wholes if call["type"] == "tool_call")
        self.unsent += [Note("tools", self.ns, _tool_start(call), self.node) for call in calls]

    def fail(self, reason: str) -> None:
        self.reply.finished = True
        self._say("error", message=reason)

    def _say(self, event: str, **fields: Any) -> None:
        self.unsent.append(Note("messages", self.ns, {"event": event, **fields}, self.node))


class Speakers:
    """Only a reply's first event names it, so replies that overlap in a namespace take turns."""

    def __init__(self) -> None:
        self.unsaved: list[Reply] = []
        """The root graph's replies since its state last changed."""
        self._queues: dict[Namespace, dict[str | None, _Speech]] = {}
        self._started_calls: set[str] = set()

    def add(self, event: Event, state: Event | None) -> Iterator[Note]:
        chunk, ns = wire_message(loads(event.data)), event.ns
        if chunk["type"] == "tool":
            if chunk["tool_call_id"] not in self._started_calls:
                # It was called in the run that asked for approval, which the client may not know.
                yield Note("tools", ns, _tool_start(_call_of(chunk, state)))
            yield Note("tools", ns, _tool_outcome(chunk))
        elif chunk["type"] != "remove":
            queue, own = self._queues.setdefault(ns, {}), chunk.get("id")
            if own not in queue:
                queue[own] = _Speech(chunk, event)
                self.unsaved += () if ns else [queue[own].reply]
            queue[own].add(chunk)
            yield from self._speak(ns)

    def close(self, failure: str | None, only: Namespace | None = None) -> Iterator[Note]:
        """End the replies that are open, since their step or their run has."""
        for ns in list(self._queues) if only is None else [only]:
            for speech in self._queues.get(ns, {}).values():
                if not speech.reply.finished:
                    speech.finish() if failure is None else speech.fail(failure)
            yield from self._speak(ns)

    def _speak(self, ns: Namespace) -> Iterator[Note]:
        queue = self._queues.get(ns, {})
        while queue:
            own, speech = next(iter(queue.items()))
            unsent, speech.unsent = speech.unsent, []
            self._started_calls.update(
                note.data["tool_call_id"] for note in unsent if note.method == "tools"
            )
            yield from unsent
            if not speech.reply.finished:
                return
            del queue[own]
        self._queues.pop(ns, None)


def _call_of(result: Message, state: Event | None) -> Message:
    """The call that a tool's result answers, as far as the state's messages tell."""
    values = loads(wire_json("values", state.data)) if state else None
    messages = values.get("messages") if isinstance(values, dict) else None
    for message in reversed(messages) if isinstance(messages, list) else ():
        for call in message.get("tool_calls") or () if is_message(message) else ():
            if call.get("id") == result["tool_call_id"]:
                return dict(call)
    return {"id": result["tool_call_id"], "name": result.get("name")}


def _tool_start(call: Message) -> dict[str, Any]:
    about = {"tool_call_id": call["id"], "tool_name": call.get("name")}
    return {"event": "tool-started", **about, "input": call.get("args")}


def _tool_outcome(message: Message) -> dict[str, Any]:
    about = {"tool_call_id": message["tool_call_id"]}
    if message.get("status") == "error":
        return {"event": "tool-error", **about, "message": str(message["content"])}
    return {"event": "tool-finished", **about, "output": message}
