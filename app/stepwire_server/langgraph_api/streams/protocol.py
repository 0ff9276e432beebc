"""A run's events as those of the event protocol.

Clients drop repeats by an event's id, and go on from its `seq`, so both must come out the same
on every stream. A run is therefore always translated whole and from its start, whatever has been
subscribed to. `seq` is the thread's epoch, which each attempt raises, followed by a count.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from stepwire import Command
from stepwire.messages import Reply
from stepwire_server.json_text import loads
from stepwire_server.langgraph_api.bodies import SubscriptionQuery
from stepwire_server.langgraph_api.messages import read_wired
from stepwire_server.langgraph_api.objects import failure_of
from stepwire_server.langgraph_api.streams.message_channel import MessageChannel
from stepwire_server.langgraph_api.streams.protocol_event import ProtocolEvent
from stepwire_server.langgraph_api.streams.subgraphs import Subgraphs
from stepwire_server.langgraph_api.streams.subscribers import Subscriber
from stepwire_server.model import Run
from stepwire_server.storage.events import RESTART, Event

SEQS_PER_EPOCH = 2**32

_RESERVED = 2**24
"""An epoch's last numbers go to the events that end it, however many others a crash has lost."""
_OUTCOMES = {"success": "completed", "error": "failed"}


class RunEvents:
    """One subscription's view of one run. `orphans` are those of the run before it."""

    def __init__(
        self, run: Run, subscription: SubscriptionQuery, orphans: list[Reply], *, forks: bool
    ) -> None:
        self.orphans = orphans
        """Replies that were streamed, but whose step never reached the state."""
        self._run = run
        self._subscriber = Subscriber(subscription, run.id)
        self._forks = forks
        self._seq = (run.first_epoch or 0) * SEQS_PER_EPOCH
        self._state: Event | None = None
        self._taking_input = False
        self._held_values: ProtocolEvent | None = None
        self._subgraphs = Subgraphs()
        self._messages = MessageChannel()

    def opening(self, input: Any) -> bytes:
        events = [
            ProtocolEvent("lifecycle", (), {"event": "running", "graph_name": self._run.graph})
        ]
        if isinstance(input, Command) and isinstance(input.resume, dict):
            events.append(
                ProtocolEvent("input.answered", (), {"interrupt_ids": list(input.resume)})
            )
        return b"".join(map(self._frame, events))

    def render(self, batch: list[Event]) -> bytes:
        return b"".join([self._frame(item) for event in batch for item in self._translate(event)])

    def ending(self, run: Run) -> bytes:
        outcome, failure = _OUTCOMES.get(run.status, "interrupted"), failure_of(run)
        frames = list(map(self._frame, self._release_values()))
        loose = [
            *self._messages.close(failure["message"] if failure else None),
            *self._subgraphs.close(outcome),
        ]
        frames += map(self._frame, loose)
        self.orphans += self._messages.unsaved if failure else ()
        self._seq = (last_epoch(run) + 1) * SEQS_PER_EPOCH - _RESERVED
        for asked in loads(run.interrupts or b"[]"):
            question = {"interrupt_id": asked["id"], "payload": asked["value"]}
            frames.append(self._frame(ProtocolEvent("input.requested", (), question)))
        last = {"event": outcome, "graph_name": run.graph}
        if failure and outcome == "failed":
            last["error"] = f"{failure['error']}: {failure['message']}"
        return b"".join([*frames, self._frame(ProtocolEvent("lifecycle", (), last))])

    def _translate(self, event: Event) -> Iterator[ProtocolEvent]:
        mode, ns = event.mode, event.ns
        if mode == "checkpoints":
            yield from () if ns else self._fork_point(event)
            return
        if self._held_values:
            yield from self._release_values()
        if mode == RESTART:
            yield from self._restart(loads(event.data))
            return
        if ns:
            yield from self._subgraphs.open(ns)
        if mode == "messages":
            yield from self._messages.add(event, self._state)
        elif mode == "values":
            yield from self._values(event)
        elif mode == "updates":
            for node, update in read_wired(mode, event.data).items():
                if not node.startswith("__"):
                    yield ProtocolEvent(mode, ns, {"node": node, "values": update}, node)
        elif mode in ("custom", "tasks"):
            if mode == "tasks":
                yield from self._subgraphs.close_with(event)
            yield ProtocolEvent(mode, ns, event)

    def _fork_point(self, event: Event) -> Iterator[ProtocolEvent]:
        """Only the checkpoint that has just taken a run's input is reported, before its values.

        `useStream` gives every message the parent of the latest checkpoint as the point from
        which to edit it. Were a later one reported, an edit would be appended.
        """
        if held := self._held_values:
            self._held_values = None
            yield ProtocolEvent("checkpoints", (), event)
            yield held
            if self._forks:  # At a step that it has passed, `useStream` keeps the old branch too.
                yield held
        elif self._state is None and b'"source":"input"' in event.data:
            self._taking_input = loads(event.data)["metadata"]["source"] == "input"

    def _values(self, event: Event) -> Iterator[ProtocolEvent]:
        if b'"__interrupt__":' in event.data and "__interrupt__" in loads(event.data):
            return  # The state is unchanged, and the question is asked once it can be answered.
        yield from self._messages.close(None, event.ns)
        values = ProtocolEvent("values", event.ns, event)
        if event.ns:
            yield values
            return
        is_first, self._state = self._state is None, event
        self._messages.unsaved.clear()
        if is_first:
            yield from self._disown(event)
        if self._taking_input and is_first:
            self._held_values = values  # The log has its checkpoint next.
        else:
            yield values

    def _release_values(self) -> Iterator[ProtocolEvent]:
        held, self._held_values = self._held_values, None
        if held:
            self._seq += 1  # A crash lost the checkpoint's event, which another stream had.
            yield held

    def _disown(self, values: Event) -> Iterator[ProtocolEvent]:
        """Report a state that has the orphans in it, so that the client drops them at the next.

        `useStream` removes a streamed message only after it appears in one `values` event and is
        absent from a later one.
        """
        orphans, self.orphans = self.orphans, []
        state = read_wired("values", values.data) if orphans else None
        if isinstance(state, dict) and isinstance(messages := state.get("messages"), list):
            kept = {item.get("id") for item in messages if isinstance(item, dict)}
            messages += [reply.message() for reply in orphans if reply.id not in kept]
            yield ProtocolEvent("values", (), state)
        else:
            self._seq += 1  # Streams differ in what they know of orphans, but not in numbers.

    def _restart(self, notice: dict[str, Any]) -> Iterator[ProtocolEvent]:
        """Streams differ in how much of a crashed attempt they had. What follows must not."""
        epoch = (self._run.first_epoch or 0) + notice["attempt"] - 1
        self._seq = epoch * SEQS_PER_EPOCH - _RESERVED
        yield from self._messages.close("The server restarted, and the step runs again.")
        self.orphans += self._messages.unsaved
        self._messages, self._subgraphs = MessageChannel(), Subgraphs()
        self._state, self._taking_input = None, False
        self._seq = epoch * SEQS_PER_EPOCH

    def _frame(self, event: ProtocolEvent) -> bytes:
        self._seq += 1
        return self._subscriber.frame(event, self._seq)


def last_epoch(run: Run) -> int:
    return (run.first_epoch or 0) + run.attempt - 1
