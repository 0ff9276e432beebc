"""The events of the event protocol before they are numbered, and those that messages give."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from stepwire_server.json_text import loads
from stepwire_server.langgraph_api.messages import wire_message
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
        for call in wholes:
            if call["type"] == "tool_call":
                about = {"tool_call_id": call["id"], "tool_name": call["name"]}
                started = {"event": "tool-started", **about, "input": call["args"]}
                self.unsent.append(Note("tools", self.ns, started, self.node))

    def fail(self, reason: str) -> None:
        self.reply.finished = True
        self._say("error", message=reason)

    def _say(self, event: str, **fields: Any) -> None:
        self.unsent.append(Note("messages", self.ns, {"event": event, **fields}, self.node))


class Speakers:
    """Only a reply's first event names it, so replies that overlap in a namespace take turns."""

    def __init__(self) -> None:
        self._queues: dict[Namespace, dict[str | None, _Speech]] = {}

    def add(self, event: Event) -> Iterator[Note]:
        chunk = wire_message(loads(event.data))
        if chunk["type"] == "tool":
            yield Note("tools", event.ns, _tool_outcome(chunk))
        elif chunk["type"] != "remove":
            queue, own = self._queues.setdefault(event.ns, {}), chunk.get("id")
            (queue.get(own) or queue.setdefault(own, _Speech(chunk, event))).add(chunk)
            yield from self._speak(event.ns)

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
            yield from unsent
            if not speech.reply.finished:
                return
            del queue[own]
        self._queues.pop(ns, None)


def _tool_outcome(message: Message) -> dict[str, Any]:
    about = {"tool_call_id": message["tool_call_id"]}
    if message.get("status") == "error":
        return {"event": "tool-error", **about, "message": str(message["content"])}
    return {"event": "tool-finished", **about, "output": message}
