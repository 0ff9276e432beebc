"""LangGraph's channels and managed values as the engine's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, Self, cast

from langgraph import channels as lg
from langgraph.errors import EmptyChannelError as TheirEmptyChannelError
from langgraph.graph.message import add_messages as their_add_messages

from stepwire import (
    MISSING,
    AnyValue,
    BaseChannel,
    BinaryOperatorAggregate,
    DeltaChannel,
    EmptyChannelError,
    EphemeralValue,
    LastValue,
    NamedBarrierValue,
    Topic,
    UntrackedValue,
    add_messages,
)
from stepwire.annotations import bare
from stepwire.channels import Channel
from stepwire.graph.schemas import Managed
from stepwire.spec.nodes import ResultWriter
from stepwire_langgraph import private
from stepwire_langgraph.values import our_value, their_value

_BUILT_IN: dict[str, Callable[[Any, Any], Channel]] = {
    "AnyValue": lambda _, typ: AnyValue(typ),
    "BinaryOperatorAggregate": lambda its, typ: BinaryOperatorAggregate(
        typ, _reducer(its.operator)
    ),
    "DeltaChannel": lambda its, typ: DeltaChannel(its.reducer, typ),
    "EphemeralValue": lambda its, typ: EphemeralValue(typ, its.guard),
    "LastValue": lambda _, typ: LastValue(typ),
    "NamedBarrierValue": lambda its, typ: NamedBarrierValue(typ, its.names),
    "Topic": lambda its, typ: Topic(typ, its.accumulate),
    "TranscriptChannel": lambda _, typ: BinaryOperatorAggregate(list, add_messages),
    "UntrackedValue": lambda its, typ: UntrackedValue(typ, its.guard),
}
_STORED_APART = ("DeltaChannel", "TranscriptChannel", "UntrackedValue")
"""What these store is up to LangGraph's loop, so a subclass can't stand as it is."""
_BEHAVIOUR = frozenset({"update", "get", "checkpoint", "from_checkpoint", "consume", "finish"})


def our_channel(key: str, theirs: Any) -> Channel | Managed:
    if not isinstance(theirs, lg.BaseChannel):
        return Managed(lambda step, stop: theirs.get(SimpleNamespace(step=step, stop=stop)))
    changed = False
    for cls in type(theirs).__mro__:
        if cls.__module__.startswith("langgraph.") and cls.__name__ in _BUILT_IN:
            if not changed:
                return _BUILT_IN[cls.__name__](theirs, bare(theirs.typ))
            if cls.__name__ in _STORED_APART:
                raise private.unsupported(f"the key {key!r} has a subclass of {cls.__name__}")
        changed = changed or not _BEHAVIOUR.isdisjoint(vars(cls))
    return _Foreign(theirs)


def giving_ids(write: ResultWriter, channels: Mapping[str, Any]) -> ResultWriter:
    """`write`, with ids for the messages that go to a `DeltaChannel`, whose reducer gives none."""
    deltas = {key: it for key, it in channels.items() if isinstance(it, private.DeltaChannel)}
    if not deltas:
        return write

    def identified(key: str, value: Any) -> Any:
        return our_value(private.with_message_ids(deltas[key], their_value(value)))

    return lambda result: [
        (key, identified(key, value) if key in deltas else value) for key, value in write(result)
    ]


def _reducer(theirs: Any) -> Any:
    """Ours for `add_messages`, whose writes get their ids before they are stored."""
    if theirs is their_add_messages:
        return add_messages
    unbound = cast(Any, their_add_messages)()
    if isinstance(theirs, partial) and theirs.func in (their_add_messages, unbound.func):
        return partial(add_messages, **theirs.keywords)
    return theirs


class _Foreign(BaseChannel[Any, Any, Any]):
    """A channel of the user's own, on LangGraph's base class."""

    __slots__ = ("_theirs",)

    def __init__(self, theirs: lg.BaseChannel[Any, Any, Any], key: str = "") -> None:
        super().__init__(theirs.ValueType, key)
        self._theirs = theirs

    def get(self) -> Any:
        try:
            return self._theirs.get()
        except TheirEmptyChannelError:
            raise EmptyChannelError(f"Channel {self.key!r} is empty.") from None

    def update(self, values: Sequence[Any]) -> bool:
        writes = list(map(their_value, values))
        return self._theirs.update(writes)

    def checkpoint(self) -> Any:
        stored = self._theirs.checkpoint()
        return MISSING if stored is private.MISSING else stored

    def from_checkpoint(self, checkpoint: Any) -> Self:
        stored = private.MISSING if checkpoint is MISSING else checkpoint
        return type(self)(self._theirs.from_checkpoint(stored), self.key)

    def copy(self) -> Self:
        return type(self)(self._theirs.copy(), self.key)

    def fresh(self) -> Self:
        return self.from_checkpoint(MISSING)

    def consume(self) -> bool:
        return self._theirs.consume()

    def finish(self) -> bool:
        return self._theirs.finish()
