"""A run's events as the frames of `runs.stream`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection, Iterator
from contextlib import aclosing
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stepwire.messages import CHUNK, Reply
from stepwire_server.errors import Gone
from stepwire_server.events.follower import EventFilter
from stepwire_server.events.sharing import Chunk, as_chunk
from stepwire_server.json_text import Fragment, dumps, loads
from stepwire_server.langgraph_api.messages import Message, wire_json, wire_message
from stepwire_server.langgraph_api.modes import recorded_as
from stepwire_server.langgraph_api.objects import failure_of
from stepwire_server.model import RETURNED, Caller, Run
from stepwire_server.service import Service
from stepwire_server.storage.events import END, IDS_PER_ATTEMPT, RESTART, Event

BEFORE_START = -1
"""The position of a client that has had nothing. The opening `metadata` frame has the id 0."""


def frame(name: str, data: Any, ns: tuple[str, ...] = ()) -> bytes:
    """Without an id, so that it doesn't move the point from which a client reconnects."""
    return b"event: %b\ndata: %b\n\n" % (_name(name, ns), dumps(data))


def _name(name: str, ns: tuple[str, ...]) -> bytes:
    return " ".join("|".join((name, *ns)).splitlines()).encode(errors="replace")


@lru_cache(maxsize=1024)
def _template(name: str, ns: tuple[str, ...], id_prefix: bytes) -> bytes:
    return b"event: %b\ndata: %%b\nid: %b%%d\n\n" % (
        _name(name, ns).replace(b"%", b"%%"),
        id_prefix,
    )


class RunFrames:
    """One client's view of one run. `id_prefix` tells runs apart on a stream that has several."""

    def __init__(
        self, run: Run, modes: Collection[str], after: int, id_prefix: bytes = b""
    ) -> None:
        self._run = run
        self._modes = modes
        self._after = after
        self._id_prefix = id_prefix
        self._assembled = _Assembled(modes) if "messages" in modes or "tools" in modes else None

    async def stream(self, service: Service, *, subgraphs: bool) -> AsyncGenerator[Chunk]:
        """The stream of this run alone.

        When it closes without an error, clients ask for the run, and reconnect unless it has
        ended. An `end` frame would spare them that, but they hand it on to code that expects none.
        """
        try:
            async with aclosing(self.chunks(service, subgraphs=subgraphs)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except Gone as gone:
            yield frame("error", {"error": "RunGone", "message": gone.detail})

    async def chunks(
        self, service: Service, *, subgraphs: bool, closing: bytes = b""
    ) -> AsyncGenerator[Chunk]:
        """The frames, batch by batch. Last come the run's failure, if any, and `closing`."""
        run = self._run
        if self._after == BEFORE_START:
            yield self._metadata(0, attempt=1)
        if run.events_expired:
            yield frame("gap", {"reason": "expired"}) + self._ending(run, closing)
            return
        wanted = EventFilter(frozenset(map(recorded_as, self._modes)), subgraphs)
        # Messages are put together from their start, even if the client has had that.
        start = 0 if self._assembled else max(self._after, 0)
        async with aclosing(service.runs.follow(run, start, wanted)) as batches:
            async for batch in batches:
                if batch[-1].mode != END:
                    yield as_chunk(self._render(batch))
                else:
                    yield self._ending(await ended_run(service, run, batch[-1]), closing)

    def numbered(self, name: str, data: Any, event_id: int) -> bytes:
        return _template(name, (), self._id_prefix) % (dumps(data), event_id)

    def _render(self, batch: list[Event]) -> bytes:
        frames, prefix = [], self._id_prefix
        for position, event in enumerate(batch):
            event_id, mode, ns, data, _ = event
            if mode == "custom":  # The one mode that comes in floods.
                rendered = _template(mode, ns, prefix) % (data, event_id)
            elif mode == "messages":
                rendered = self._message(event, batch[position + 1 : position + 2])
            elif mode == RESTART:
                rendered = self._restart(event)
            else:
                rendered = _template(mode, ns, prefix) % (wire_json(mode, data), event_id)
            if event_id > self._after:
                frames.append(rendered)
        return b"".join(frames)

    def _message(self, event: Event, following: list[Event]) -> bytes:
        frames = b""
        if self._assembled:
            goes_on = bool(following) and following[0].metadata is event.metadata
            frames = b"".join(self._assembled.frames(event, goes_on=goes_on))
        if "messages-tuple" in self._modes:
            pair = event._replace(data=wire_json("messages", event.data)).payload
            return frames + _template("messages", event.ns, self._id_prefix) % (pair, event.id)
        return frames and b"%bid: %b%d\n\n" % (frames[:-1], self._id_prefix, event.id)

    def _restart(self, event: Event) -> bytes:
        """After a crash, a second `metadata` frame makes clients drop what was half streamed."""
        notice = loads(event.data)
        if self._assembled:  # A reply that starts over may have the id that it had.
            self._assembled = _Assembled(self._modes)
        return self._metadata(event.id, notice["attempt"]) if notice["reason"] == "crash" else b""

    def _metadata(self, event_id: int, attempt: int) -> bytes:
        return self.numbered("metadata", {"run_id": self._run.id, "attempt": attempt}, event_id)

    def _ending(self, run: Run, closing: bytes) -> bytes:
        failure = failure_of(run)
        if failure is None:
            return closing
        drained = frame("drained", {"run_id": run.id}) if run.status == "drained" else b""
        return drained + frame("error", failure) + closing


async def ended_run(service: Service, run: Run, end: Event) -> Run:
    """The run as it ended. It is read again only if its `end` event doesn't say enough."""
    outcome = loads(end.data)
    if outcome["status"] in RETURNED:
        interrupts = dumps(outcome["interrupts"])
        attempt = end.id // IDS_PER_ATTEMPT + 1  # It may have been recovered since it was read.
        status = outcome["status"]
        return replace(run, status=status, attempt=attempt, interrupts=interrupts, end_id=end.id)
    return await service.runs.get(Caller(run.owner), run.id)


class _Assembled:
    """The modes that show messages as they stand so far, and the tool calls that they make."""

    def __init__(self, modes: Collection[str]) -> None:
        self._messages, self._tools = "messages" in modes, "tools" in modes
        self._replies: dict[str | None, Reply] = {}

    def frames(self, event: Event, *, goes_on: bool) -> Iterator[bytes]:
        """While the next chunk is already there, the message so far is not worth sending."""
        chunk, ns = wire_message(loads(event.data)), event.ns
        message_id = chunk.get("id")
        if self._messages and message_id not in self._replies and event.metadata:
            about = {message_id: {"metadata": Fragment(event.metadata.data)}}
            yield frame("messages/metadata", about, ns)
        if chunk["type"] != CHUNK:
            yield from self._whole(chunk, "messages/complete", ns)
            return
        reply = self._replies.get(message_id) or self._replies.setdefault(message_id, Reply(chunk))
        reply.add(chunk)
        if reply.finished:
            yield from self._whole(self._replies.pop(message_id).message(), "messages/partial", ns)
        elif self._messages and not goes_on:
            yield frame("messages/partial", [reply.message()], ns)

    def _whole(self, message: Message, name: str, ns: tuple[str, ...]) -> Iterator[bytes]:
        if self._messages:
            yield frame(name, [message], ns)
        for report in _tool_reports(message) if self._tools else ():
            yield frame("tools", report, ns)


def _tool_reports(message: Message) -> Iterator[dict[str, Any]]:
    for call in message.get("tool_calls") or ():
        about = {"toolCallId": call["id"], "name": call["name"]}
        yield {"event": "on_tool_start", **about, "input": call["args"]}
    if message["type"] == "tool":
        about = {"toolCallId": message["tool_call_id"], "name": message.get("name")}
        if message.get("status") == "error":
            yield {"event": "on_tool_error", **about, "error": message["content"]}
        else:
            yield {"event": "on_tool_end", **about, "output": message}
