"""Channels: how a step's writes to one name become its next value.

A graph declares each channel once. A run works on its own instances, made from the declaration
when it first touches them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import abc
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from operator import add, concat
from types import GenericAlias
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    Self,
    TypeAlias,
    TypeVar,
    get_args,
    get_origin,
)

from stepwire.annotations import Default, optional_of
from stepwire.constants import MISSING
from stepwire.control import Overwrite
from stepwire.copying import copy_containers
from stepwire.equality import are_equal
from stepwire.errors import EmptyChannelError, InvalidUpdateError

Value = TypeVar("Value")
Update = TypeVar("Update")
Stored = TypeVar("Stored")

_CONCRETE_TYPES: dict[Any, type] = {
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Set: set,
    abc.MutableSet: set,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
}
_MAY_OVERWRITE = frozenset({dict, Overwrite})
_SIMPLE = (list, dict, set, frozenset, tuple, str, bytes, int, float)


class BaseChannel(ABC, Generic[Value, Update, Stored]):
    """Subclass it with `get`, `update` and `from_checkpoint` for a channel of your own."""

    __slots__ = ("key", "typ")

    expires: bool = True
    """Whether a step that doesn't write to the channel calls `update` too, with no values."""

    def __init__(self, typ: Any, key: str = "") -> None:
        self.typ = typ
        self.key = key

    @property
    def ValueType(self) -> Any:
        return self.typ

    @property
    def UpdateType(self) -> Any:
        return self.typ

    @abstractmethod
    def get(self) -> Value:
        """The current value. Raises `EmptyChannelError` if there is none."""

    @abstractmethod
    def update(self, values: Sequence[Update]) -> bool:
        """Take one step's writes, in order, and say whether the channel changed."""

    @abstractmethod
    def from_checkpoint(self, checkpoint: Stored) -> Self:
        """A new instance that holds what `checkpoint` returned."""

    def checkpoint(self) -> Any:
        """What to store, or `MISSING` for nothing."""
        return self.peek()

    def peek(self) -> Any:
        """The current value, or `MISSING`."""
        try:
            return self.get()
        except EmptyChannelError:
            return MISSING

    def is_available(self) -> bool:
        return self.peek() is not MISSING

    def fresh(self) -> Self:
        """The instance with which a new thread starts."""
        return self.from_checkpoint(copy_containers(self.checkpoint()))

    def copy(self) -> Self:
        return self.from_checkpoint(self.checkpoint())

    def detached(self) -> Self:
        """A copy that can be updated without changing this one, even by an edit in place."""
        return self.from_checkpoint(copy_containers(self.checkpoint()))

    def consume(self) -> bool:
        """The nodes that the channel triggered have run. Says whether the channel changed."""
        return False

    def finish(self) -> bool:
        """The run has nothing else left to do. Says whether the channel changed."""
        return False


Channel: TypeAlias = BaseChannel[Any, Any, Any]


class _Cell(BaseChannel[Value, Any, Any]):
    """A channel that is one value. Its instances share their declaration's `rule`."""

    __slots__ = ("rule", "value")

    expires = False

    def __init__(self, typ: Any, key: str = "", rule: Any = None) -> None:
        super().__init__(typ, key)
        self.rule = rule
        self.value: Any = MISSING

    def get(self) -> Value:
        value: Value = self.peek()
        if value is MISSING:
            raise EmptyChannelError(f"Channel {self.key!r} is empty.")
        return value

    def peek(self) -> Any:
        return self.value

    def checkpoint(self) -> Any:
        return self.value

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = object.__new__(type(self))
        channel.typ = self.typ
        channel.key = self.key
        channel.rule = self.rule
        channel.value = checkpoint
        return channel

    def fresh(self) -> Self:
        return self.from_checkpoint(MISSING)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Cell) and (type(self), self.rule) == (type(other), other.rule)

    def __hash__(self) -> int:
        return hash(type(self))

    def copy(self) -> Self:
        return self.from_checkpoint(self.value)

    detached = copy

    def _replace(self, value: Any) -> bool:
        changed = value is not MISSING or self.value is not MISSING
        self.value = value
        return changed

    def _conflict(self) -> InvalidUpdateError:
        return InvalidUpdateError(
            f"At key {self.key!r}: Can receive only one value per step. To combine several, "
            "give the key a reducer, as in Annotated[list, operator.add]."
        )


class LastValue(_Cell[Value]):
    """Keeps the last value written, and takes one write a step. A key without a reducer is one."""

    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        if len(values) > 1:
            raise self._conflict()
        if values:
            self.value = values[0]
            return True
        return False


class AnyValue(_Cell[Value]):
    """Keeps one of a step's writes, for one step. It takes them to be equal."""

    __slots__ = ()

    expires = True

    def update(self, values: Sequence[Any]) -> bool:
        return self._replace(values[-1] if values else MISSING)


class EphemeralValue(_Cell[Value]):
    """Keeps a value for one step. With `guard`, it takes one write a step."""

    __slots__ = ()

    expires = True

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ, rule=guard)

    @property
    def guard(self) -> bool:
        return bool(self.rule)

    def update(self, values: Sequence[Any]) -> bool:
        if self.rule and len(values) > 1:
            raise self._conflict()
        return self._replace(values[-1] if values else MISSING)


class UntrackedValue(EphemeralValue[Value]):
    """Keeps the last value for the rest of the run, and is never stored."""

    __slots__ = ()

    expires = False

    def update(self, values: Sequence[Any]) -> bool:
        return bool(values) and super().update(values)

    def checkpoint(self) -> Any:
        return MISSING


class GraphInput(EphemeralValue[Value]):
    """Holds a run's input for its first step. `to_store` picks the part of it that is stored."""

    __slots__ = ()

    def __init__(self, typ: Any, to_store: Callable[[Any], Any]) -> None:
        super().__init__(typ)
        self.rule = to_store

    def checkpoint(self) -> Any:
        return MISSING if self.value is MISSING else self.rule(self.value)


class _Folding(NamedTuple):
    reducer: Callable[..., Any]
    empty: Callable[[], Any]
    """Makes the type's empty value, or returns `MISSING`."""
    optional: Any
    """The `X` of a type `X | None`."""
    default: Callable[[], Any] | None = None


class BinaryOperatorAggregate(_Cell[Value]):
    """Folds each write into the value with a reducer, starting from the type's empty value.

    A channel with a default starts from that instead, and has no value until it is written.
    """

    __slots__ = ()

    def __init__(self, typ: Any, operator: Callable[[Any, Any], Any]) -> None:
        super().__init__(typ, rule=_Folding(operator, _empty_value_factory(typ), optional_of(typ)))

    @property
    def operator(self) -> Any:
        return self.rule.reducer

    @property
    def has_default(self) -> bool:
        return self.rule.default is not None

    def with_default(self, default: Default) -> Self:
        """The channel for a field with a default. None, or an empty value, changes nothing."""
        if default.is_constant:
            value = default.make()
            is_empty = isinstance(value, _SIMPLE) and not value
            if value is None or (is_empty and self.rule.empty() is not MISSING):
                return self
        channel = self.copy()
        channel.rule = self.rule._replace(default=default.make)
        return channel.fresh()

    def first_value(self, inputs: Sequence[Any]) -> Any:
        """What a thread starts with: the default, unless its input gives the key."""
        if not inputs:
            return self.rule.default()
        channel = self.copy()
        channel.rule, channel.value = self.rule._replace(default=None), self.rule.empty()
        channel.update(inputs)
        return channel.value

    def from_checkpoint(self, checkpoint: Any) -> Self:
        starts_empty = checkpoint is MISSING and self.rule.default is None
        return super().from_checkpoint(self.rule.empty() if starts_empty else checkpoint)

    def detached(self) -> Self:
        # The functions of the `operator` module whose names don't start with "i" edit nothing.
        reducer = self.operator
        if getattr(reducer, "__module__", None) == "_operator" and reducer.__name__[0] != "i":
            return self.copy()
        return self.from_checkpoint(copy_containers(self.value))

    def update(self, values: Sequence[Any]) -> bool:
        if values and _MAY_OVERWRITE.isdisjoint(map(type, values)):
            self.value = self._reduce(values)
            return True
        overwrites = [value for value in map(_overwritten, values) if value is not MISSING]
        if len(overwrites) > 1:
            raise InvalidUpdateError(
                f"At key {self.key!r}: Can receive only one Overwrite value per step."
            )
        if overwrites:
            self.value = overwrites[0]
        elif values:
            self.value = self._reduce(values)
        return bool(values)

    def _reduce(self, values: Sequence[Any]) -> Any:
        reducer, _, optional, default = self.rule
        total = default() if default and self.value is MISSING else self.value
        if type(total) is list and len(values) > 1 and _concatenates(reducer, values):
            # Pairwise concatenation would cost the square of a wide fan-out.
            return list(chain(total, *values))
        for value in values:
            if optional and (total is MISSING or total is None):
                total = self._reduce_onto_none(value)
            else:
                total = value if total is MISSING else reducer(total, value)
        return total

    def _reduce_onto_none(self, value: Any) -> Any:
        """A reducer that can't take None, such as `add`, gets an empty container, or is spared."""
        if value is None:
            return None
        empty = _empty_value_factory(self.rule.optional)()
        is_container = isinstance(empty, list | dict | set | tuple)
        # An error that the write itself causes is raised again by the call with a container.
        with suppress(Exception) if is_container else suppress(TypeError, AttributeError):
            return self.operator(None, value)
        return self.operator(empty, value) if is_container else value


class DeltaChannel(BinaryOperatorAggregate[Value]):
    """A reducer that takes a step's writes as one batch: `reducer(value, writes)`.

    Every channel is stored as deltas, so `snapshot_frequency` has nothing to tune.
    """

    __slots__ = ()

    def __init__(
        self,
        reducer: Callable[[Any, Sequence[Any]], Any],
        typ: Any = None,
        *,
        snapshot_frequency: int | None = None,
    ) -> None:
        super().__init__(list if typ is None else typ, reducer)

    def _reduce(self, values: Sequence[Any]) -> Any:
        if self.value is not MISSING:
            return self.operator(self.value, list(values))
        return self.operator(self.rule.default() if self.has_default else None, list(values))


class Topic(_Cell[Sequence[Value]]):
    """Collects a step's writes in a list, or with `accumulate` those of every step."""

    __slots__ = ()

    expires = True

    def __init__(self, typ: Any, accumulate: bool = False) -> None:
        super().__init__(typ, rule=accumulate)

    @property
    def accumulate(self) -> bool:
        return bool(self.rule)

    @property
    def ValueType(self) -> Any:
        return GenericAlias(Sequence, self.typ)

    def update(self, values: Sequence[Any]) -> bool:
        items = [item for value in values for item in (value if type(value) is list else [value])]
        if not self.rule:
            return self._replace(items or MISSING)
        return bool(items) and self._replace(items if self.value is MISSING else self.value + items)


class NamedBarrierValue(_Cell[None]):
    """Becomes available once each of `names` has been written to it, and then starts over."""

    __slots__ = ()

    def __init__(self, typ: Any, names: abc.Set[Any]) -> None:
        super().__init__(typ, rule=frozenset(names))

    @property
    def names(self) -> set[Any]:
        return set(self.rule)

    @property
    def arrived(self) -> Sequence[Any]:
        return () if self.value is MISSING else self.value

    def peek(self) -> Any:
        return None if self.value is not MISSING and len(self.value) == len(self.rule) else MISSING

    def update(self, values: Sequence[Any]) -> bool:
        if strangers := set(values) - self.rule:
            raise InvalidUpdateError(f"At key {self.key!r}: It doesn't wait for {strangers}.")
        arrived = list(self.arrived)
        newcomers = [name for name in dict.fromkeys(values) if name not in arrived]
        return bool(newcomers) and self._replace(arrived + newcomers)

    def consume(self) -> bool:
        return self.is_available() and self._replace(MISSING)


class Deferred(_Cell[None]):
    """A deferred node's trigger: a barrier that opens only once the run has nothing else to do.

    Its value is the barrier's, and whether it has been released.
    """

    __slots__ = ()

    _CLOSED: ClassVar[list[Any]] = [[], False]

    def __init__(self, names: abc.Set[Any]) -> None:
        super().__init__(None, rule=frozenset(names))

    @property
    def arrived(self) -> Sequence[Any]:
        return () if self.value is MISSING else self.value[0]

    def peek(self) -> Any:
        return None if self.value is not MISSING and self.value[1] else MISSING

    def update(self, values: Sequence[Any]) -> bool:
        arrived = self.arrived
        return bool(values) and self._replace([list(dict.fromkeys([*arrived, *values])), False])

    def finish(self) -> bool:
        arrived, released = self._CLOSED if self.value is MISSING else self.value
        return not released and len(arrived) == len(self.rule) and self._replace([arrived, True])

    def consume(self) -> bool:
        return self.is_available() and self._replace(MISSING)


def _overwritten(write: Any) -> Any:
    """The value that a write puts in place of the reduced one, or `MISSING` for a plain write."""
    if type(write) is Overwrite:
        return write.value
    if type(write) is dict and len(write) == 1:
        return write.get("__overwrite__", MISSING)
    if type(write) is dict and len(write) == 2 and are_equal(write.get("type"), "__overwrite__"):
        return write.get("value", MISSING)
    return MISSING


def _concatenates(reducer: Any, values: Sequence[Any]) -> bool:
    return reducer in (add, concat) and set(map(type, values)) == {list}


def _empty_value_factory(typ: Any) -> Callable[[], Any]:
    while get_origin(typ) is Annotated:
        typ = get_args(typ)[0]
    origin = get_origin(typ) or typ
    factory: Callable[[], Any] = _CONCRETE_TYPES.get(origin, origin)
    try:
        factory()
    except Exception:
        return lambda: MISSING
    return factory
