"""The `messages` mode. Each message is sent once: as its chunks arrive, or else whole.

Invariants:
- A stream has one set of ids that it won't send, which the subgraphs that write into it share.
- A message joins the set when it is sent, and when it turns out to be old: it is in a task's
  input, in the state from which a run starts, or in a stored outcome that a resume reuses.

Say a subgraph's node returns a reply, which is sent, and the next node pauses. The resume has a
new stream. It finds the reply in the subgraph's state, so when the subgraph hands its history to
the parent, only what came after the pause is sent.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any
from weakref import WeakKeyDictionary

from stepwire.constants import Write
from stepwire.messages import is_message, message_ids, with_ids
from stepwire.plain_message import PlainMessage
from stepwire.pregel.context import RunContext
from stepwire.pregel.task_attempt import TaskAttempt

NOSTREAM = "nostream"
"""A model with this tag sends no tokens."""

_SENT: WeakKeyDictionary[RunContext, set[str]] = WeakKeyDictionary()


def sent_ids(run: RunContext) -> set[str]:
    """The messages that a run's stream has had. A subgraph that writes into it shares them."""
    while run.caller and any(
        listener.subgraphs and "messages" in listener.modes for listener in run.caller.run.listeners
    ):
        run = run.caller.run
    return _SENT.setdefault(run, set())


def note_old_messages(run: RunContext, values: Iterable[Any]) -> list[Any]:
    """Keep the messages among these values from being sent, and return those that have no id."""
    sent = sent_ids(run)
    unnamed: list[Any] = []
    for items in map(_items, values):
        ids = set(message_ids(items))
        if None in ids:
            ids.remove(None)
            unnamed += filter(is_message, items)
        sent |= ids
    return unnamed


def note_input(run: RunContext, input: Any) -> list[Any]:
    """As `note_old_messages`, for a task's input, before the node can edit it in place."""
    return note_old_messages(run, _values_in(input))


def send_new_messages(
    attempt: TaskAttempt,
    unnamed: Sequence[Any],
    result: Any,
    writes: Sequence[Write],
    metadata: dict[str, Any] | None = None,
) -> None:
    """Send the messages that a task returned, unless it was given them or they have been sent.

    `unnamed` are the messages that it was given without an id. They get one by being written.
    """
    if attempt.run.graph.dialect and (updates := _updates_in(result)):
        # In the writes, a text or a pair has become a message, which LangGraph would not send.
        writes = [item for update in updates for item in update.items()]
    elif type(result) is dict:
        written = dict(writes)  # A message under a key that the state lacks is sent all the same.
        writes = [*writes, *(item for item in result.items() if item[0] not in written)]
    sent = sent_ids(attempt.run)
    returned = list(_messages_in(writes, sent, plain=attempt.run.graph.message_form == "plain"))
    if not returned:
        return
    sent.update(filter(None, message_ids(unnamed)))
    send = attempt.sender("messages")
    for message in returned:
        if message.id not in sent:
            sent.add(message.id)
            send((message, metadata or attempt.metadata))


def _updates_in(result: Any) -> list[dict[str, Any]]:
    """The dicts that a node returned, bare or as the updates of any library's commands.

    A `ToolNode` may return a list of both. A result that holds anything else has none.
    """
    if type(result) is dict:
        return [result]
    parts = (it if type(it) is dict else getattr(it, "update", it) for it in _items(result))
    updates = [part for part in parts if part is not None]
    return updates if all(type(update) is dict for update in updates) else []


def _messages_in(writes: Sequence[Write], sent: set[str], *, plain: bool) -> Iterator[Any]:
    """A bare dict counts only in a graph of plain messages, and only once it has an id."""
    for _, value in writes:
        for item in filter(is_message, _items(value)):
            if not isinstance(item, dict):
                yield with_ids(item)
            elif (
                item.get("id") and item["id"] not in sent and (plain or type(item) is PlainMessage)
            ):
                yield PlainMessage(item)


def _values_in(input: Any) -> Iterable[Any]:
    if is_message(input):
        return [input]
    if isinstance(input, list | tuple):
        # A `@task` is given its arguments and its keywords as a pair.
        is_call = type(input) is tuple and list(map(type, input)) == [tuple, dict]
        return [*input[0], *input[1].values()] if is_call else [input]
    if is_dataclass(input):
        return [getattr(input, field.name, None) for field in fields(input)]
    return (input if isinstance(input, dict) else getattr(input, "__dict__", {})).values()


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else (value,)
