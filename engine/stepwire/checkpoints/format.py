"""The stored form of checkpoints, outcomes and pending input. Changing it takes a migration.

A thread's *state* is a dict of encoded channel values. Stored size follows content, because a
large value is stored as splices into one that the state already has: a channel into its previous
value, a write or a `Send` into the channel that it resembles, and a subgraph's first values into
one that it borrows from the graph above.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from msgpack import Packer

from stepwire.checkpoints.adopted import Adopted
from stepwire.checkpoints.model import Checkpoint, Outcome, PendingInput, Provenance
from stepwire.codec import decode, encode, encode_after
from stepwire.constants import SENDS, Write
from stepwire.control import Interrupt, Send
from stepwire.deltas import diff, patch
from stepwire.errors import CodecError

State: TypeAlias = dict[str, bytes]
Packed: TypeAlias = bytes | list[Any]
"""An encoded value: whole, or as `[name, splices]` into the state's value of that name."""

Changes: TypeAlias = Mapping[str, Packed | None]

PENDING_INPUT = "steering"
"""The task id of the record of a step's `PendingInput`. It is stored, so it can't change."""
PROVENANCE = "__provenance__"
BORROWED = "__borrowed__"
BY_CONTENT = "__by_content__"
"""In the state of every checkpoint but those with `counts_all_calls`. Format 1 overlooks it."""
IS_NODE = "__is_node__"
"""In the state of a subgraph that is itself a node, and not called by a function."""
ADOPTED = "__adopted__"
"""In the state of a checkpoint whose step was imported."""
NOT_CHANNELS = frozenset({SENDS, PROVENANCE, BORROWED, BY_CONTENT, IS_NODE, ADOPTED})

WORTH_A_DELTA = 256
_ALWAYS_WORTH_A_SEARCH = 2048
_SPLICE_OVERHEAD = 12

_frame: Callable[[Any], bytes] = Packer(unicode_errors="surrogatepass").pack
"""Encodes a record's own fields. No user's value is among them, so it runs no Python code."""


class Link(NamedTuple):
    """A stored checkpoint, as one link in a chain of deltas."""

    checkpoint: Checkpoint
    base: str
    """The nearest checkpoint, up its chain, that holds the whole state."""
    weight: int
    """Roughly, the bytes to read from there to here."""
    lender: list[str] | None
    """The namespace, checkpoint and channel of the borrowed value."""
    changes: Changes


def encode_link(
    point: Checkpoint, base: str, weight: int, lender: list[str] | None, changes: Changes
) -> bytes:
    checkpoint_id, parent = point.id, point.parent_id
    return _frame(
        [
            parent,
            point.step,
            point.source,
            point.unseen,
            point.ran,
            point.seed,
            None if point.since == checkpoint_id else point.since,
            None if base == checkpoint_id else base,
            weight,
            lender,
            changes,
        ]
    )


def decode_link(checkpoint_id: str, data: bytes) -> Link:
    parent, step, source, unseen, ran, seed, since, base, weight, lender, changes = decode(data)
    point = Checkpoint(
        checkpoint_id, parent, step, source, unseen, ran, seed, since or checkpoint_id
    )
    return Link(point, base or checkpoint_id, weight, lender, changes)


def encode_value(key: str, value: Any, earlier: bytes | None = None) -> bytes:
    try:
        return encode_after(earlier, value) if type(value) is list else encode(value)
    except CodecError as error:
        raise CodecError(f"At key {key!r}: {error}") from error.__cause__


def decode_value(key: str, data: bytes) -> Any:
    try:
        return decode(data)
    except CodecError as error:
        raise CodecError(f"At key {key!r}: {error}") from error.__cause__


def as_delta(name: str, old: bytes, new: bytes) -> Packed:
    """`new` as splices into `old`, the state's value of that name, unless that saves little."""
    splices = diff(old, new)
    size = sum([len(splice[2]) + _SPLICE_OVERHEAD for splice in splices])
    return new if size > len(new) * 3 // 4 else [name, splices]


def largest(state: State) -> str | None:
    """The name of the value that a large write most likely repeats, if any is large."""
    found, least = None, WORTH_A_DELTA
    for name, data in state.items():
        if len(data) >= least and name not in (SENDS, PROVENANCE, ADOPTED):
            found, least = name, len(data)
    return found


def encode_provenance(provenance: Provenance) -> bytes:
    return encode(list(provenance))


def decode_provenance(state: State) -> Provenance:
    return Provenance(*decode(state[PROVENANCE]))


def encode_adopted(adopted: Adopted) -> bytes:
    return _frame(list(adopted))


def decode_adopted(state: State) -> Adopted | None:
    return Adopted(*decode(state[ADOPTED])) if ADOPTED in state else None


def encode_writes(writes: Iterable[Write], state: State) -> bytes:
    return _frame(_pack_writes(writes, state))


def decode_writes(data: bytes, state: State) -> list[Write]:
    return _unpack_writes(decode(data), state)


def encode_outcome(outcome: Outcome, state: State) -> bytes:
    fields: list[Any] = [outcome.status, _pack_writes(outcome.writes, state)]
    if outcome.error or outcome.interrupts or outcome.paused_at:
        questions = [
            [item.id, encode_value("interrupt", item.value), encode(item.response_schema)]
            for item in outcome.interrupts
        ]
        fields += outcome.error, questions, outcome.paused_at
    return _frame(fields)


def decode_outcome(data: bytes, state: State) -> Outcome:
    status, writes, *rest = decode(data)
    error, questions, paused_at = rest or (None, (), None)
    interrupts = tuple(
        Interrupt(decode(value), id, response_schema=decode(schema))
        for id, value, schema in questions
    )
    return Outcome(status, _unpack_writes(writes, state), error, interrupts, paused_at)


def encode_pending_input(pending: PendingInput, state: State) -> bytes:
    answers = encode_value("resume", pending.answers)
    return _frame([_pack_writes(pending.writes, state), answers, pending.pause])


def decode_pending_input(data: bytes, state: State) -> PendingInput:
    writes, answers, pause = decode(data)
    return PendingInput(_unpack_writes(writes, state), decode(answers), pause)


def _pack_writes(writes: Iterable[Write], state: State) -> list[Any]:
    packed: list[Any] = []
    for name, value in writes:
        if value is None:
            packed.append((name, None))
        elif name == SENDS:
            arg = _pack(f"Send to {value.node}", value.arg, state)
            packed.append((name, arg, value.node, value.timeout and encode(value.timeout)))
        else:
            packed.append((name, _pack(name, value, state)))
    return packed


def _unpack_writes(packed: Sequence[Any], state: State) -> list[Write]:
    writes = []
    for name, data, *address in packed:
        value = None if data is None else _unpack(data, state)
        if address:
            node, timeout = address
            value = Send(node, value, timeout=timeout and decode(timeout))
        writes.append((name, value))
    return writes


def _pack(key: str, value: Any, state: State) -> Packed:
    data = encode_value(key, value)
    if len(data) < WORTH_A_DELTA:
        return data
    name = key if len(state.get(key, b"")) >= WORTH_A_DELTA else largest(state)
    if name is None or len(data) < min(len(state[name]) // 4, _ALWAYS_WORTH_A_SEARCH):
        return data  # Too small a part of that value to be a copy of it, so likely new.
    return as_delta(name, state[name], data)


def _unpack(packed: Packed, state: State) -> Any:
    if isinstance(packed, bytes):
        return decode(packed)
    name, splices = packed
    buffer = bytearray(state[name])
    patch(buffer, splices)
    return decode(buffer)
