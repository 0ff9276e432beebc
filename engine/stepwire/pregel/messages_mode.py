"""The `messages` mode. Each message is sent once: as its chunks arrive, or else whole."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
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


def input_values(input: Any) -> list[Sequence[Any]]:
    """Where a node's input may hold messages, copied before the node can edit it in place."""
    if is_message(input) or isinstance(input, list | tuple):
        values: Iterable[Any] = [input]
    else:
        values = (input if isinstance(input, dict) else getattr(input, "__dict__", {})).values()
    return [tuple(_items(value)) for value in values]


def send_new_messages(
    attempt: TaskAttempt, given: list[Sequence[Any]], result: Any, writes: Sequence[Write]
) -> None:
    """Send the messages that a task returned, unless it was given them or they have been sent."""
    if type(result) is dict:
        written = dict(writes)  # A message under a key that the state lacks is sent all the same.
        writes = [*writes, *(item for item in result.items() if item[0] not in written)]
    sent = sent_ids(attempt.run)
    unsent = [message for message in _messages_in(writes) if message.id not in sent]
    if not unsent:
        return
    known = set(chain.from_iterable(map(message_ids, given)))
    send = attempt.sender("messages")
    for message in unsent:
        if message.id not in known and message.id not in sent:
            sent.add(message.id)
            send((message, attempt.metadata))


def _messages_in(writes: Sequence[Write]) -> Iterator[Any]:
    """A bare dict counts as a message only without LangChain, and only once it has an id."""
    dicts_count = "langchain_core" not in sys.modules
    for _, value in writes:
        for item in filter(is_message, _items(value)):
            if not isinstance(item, dict):
                yield with_ids(item)
            elif item.get("id") and (dicts_count or type(item) is PlainMessage):
                yield PlainMessage(item)


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else (value,)
