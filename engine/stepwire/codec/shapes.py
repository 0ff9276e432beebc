"""The tagged arrays of users' classes: dataclasses, pydantic models, named tuples and enums.

Every field is stored, so a default that changes later doesn't change an old value. No constructor
or validator runs on reading. A field added since takes its default; any other change to the
class's fields is an error, because reading on would lose or invent data.
"""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from hashlib import blake2b
from operator import attrgetter
from types import MemberDescriptorType
from typing import Any, NamedTuple

from msgpack import ExtType

from stepwire.codec.names import ClassName, Kind, classes_named, kind_of, name_of
from stepwire.errors import CodecError

TaggedArray = list[Any]
ValueReader = Callable[[list[Any]], Any]
"""Builds a value from the items that follow a tagged array's marker. Always a plain function."""
Shapes = dict[bytes, bytes]
"""The table's line for each marker that a value uses."""
ValueWriter = Callable[[Any, Shapes], TaggedArray]
Default = Callable[[dict[str, Any]], Any]
"""Makes a field's default, given the other fields."""

MARKER_CODE = 83
"""The msgpack extension type of a marker."""

_CACHED = 1024
_model_parts = attrgetter(
    "__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"
)


class Shape(NamedTuple):
    """All that a tagged array leaves unsaid."""

    kind: Kind
    name: ClassName
    fields: tuple[str, ...] = ()
    """The fields that the class declared."""
    stored: tuple[str, ...] = ()
    """The attributes whose values the tagged array holds, in order."""
    fields_set: tuple[str, ...] = ()

    def to_line(self) -> bytes:
        stored = None if self.stored == self.fields else self.stored
        parts = self.kind, self.name, self.fields, stored, self.fields_set
        return json.dumps(parts, separators=(",", ":")).encode()


def _marker_of(line: bytes) -> bytes:
    # Seven bits to a byte, so that the encoder never takes one for the start of binary data.
    return bytes(byte & 0x7F for byte in blake2b(line, digest_size=8).digest())


@lru_cache(_CACHED)
def _parse(line: bytes) -> tuple[bytes, Shape]:
    kind, name, fields, stored, fields_set = json.loads(line)
    stored = fields if stored is None else stored
    shape = Shape(kind, ClassName(*name), tuple(fields), tuple(stored), tuple(fields_set))
    return _marker_of(line), shape


def _declare(shape: Shape) -> tuple[ExtType, bytes, bytes]:
    """Return a shape's marker, and the key and line of its entry in the table."""
    line = shape.to_line()
    marker = _marker_of(line)
    return ExtType(MARKER_CODE, marker), marker, line + b"\n"


@lru_cache(_CACHED)
def writer_for(cls: type) -> ValueWriter:
    """Return the function that makes a tagged array of an instance of exactly `cls`."""
    from stepwire.codec.standard import SPLITS  # Its types take long to import.

    if cls in SPLITS:
        marker, split = SPLITS[cls]
        return lambda value, _: [marker, *split(value)]
    match kind := kind_of(cls):
        case "model":
            return _model_writer(cls)
        case "dataclass" if _is_plain_object(cls):
            return _dataclass_writer(cls)
        case "named tuple":
            fields = tuple(_defaults(cls, kind))
            return _fixed_writer(Shape(kind, name_of(cls), fields, fields), iter)
        case "enum":
            return _fixed_writer(Shape(kind, name_of(cls)), _split_enum)
        case "flag":
            return _fixed_writer(Shape(kind, name_of(cls)), lambda flag: (flag.value,))
        case "pydantic value":
            return _fixed_writer(Shape(kind, name_of(cls)), _split_pydantic_value)
    raise CodecError(
        f"A value of type {cls.__module__}.{cls.__qualname__} can't be stored. Convert it to "
        "built-in types, a dataclass or a pydantic model, or keep it out of the stored state: "
        "pass it in the run's context, or mark its key with UntrackedValue."
    )


def _is_plain_object(cls: type) -> bool:
    """Tell whether attributes are all that an instance holds, unlike a list or an exception."""
    try:
        object.__new__(cls)
    except TypeError:
        return False
    return True


def _fixed_writer(shape: Shape, split: Callable[[Any], Iterable[Any]]) -> ValueWriter:
    marker, key, line = _declare(shape)

    def write(value: Any, shapes: Shapes) -> TaggedArray:
        shapes[key] = line
        return [marker, *split(value)]

    return write


def _split_enum(member: Any) -> tuple[str]:
    if type(member).__members__.get(member._name_) is not member:
        raise CodecError(f"{member!r} can't be stored: it is not a declared member of its enum.")
    return (member._name_,)


def _split_pydantic_value(value: Any) -> tuple[Any]:
    if hasattr(value, "get_secret_value"):
        return (value.get_secret_value(),)
    if hasattr(value, "utcoffset"):
        return (value.utcoffset(None).total_seconds(),)
    return (str(value),)


def _derived_attributes(cls: type) -> set[str]:
    """Name what an instance's `__dict__` may hold that is no part of its value."""
    return {"__orig_class__"} | {
        name
        for base in cls.__mro__
        for name, attribute in vars(base).items()
        if isinstance(attribute, cached_property)
    }


def slots_of(cls: type) -> dict[str, MemberDescriptorType]:
    """Return the descriptors of the slots that `cls` declares or inherits."""
    return {
        name: attribute
        for base in reversed(cls.__mro__)
        for name, attribute in vars(base).items()
        if isinstance(attribute, MemberDescriptorType)
    }


def _dataclass_writer(cls: type) -> ValueWriter:
    name, fields = name_of(cls), tuple(_defaults(cls, "dataclass"))
    slots, derived = tuple(slots_of(cls)), _derived_attributes(cls).difference(fields)

    @lru_cache(_CACHED)
    def declare(*stored: str) -> tuple[ExtType, bytes, bytes]:
        return _declare(Shape("dataclass", name, fields, stored))

    def write(value: Any, shapes: Shapes) -> TaggedArray:
        # Not only the fields: `__post_init__` won't run again to set the other attributes.
        state = vars(value) if cls.__dictoffset__ else {}
        if not derived.isdisjoint(state):
            state = {key: item for key, item in state.items() if key not in derived}
        if slots:
            state = {slot: getattr(value, slot) for slot in slots if hasattr(value, slot)} | state
        marker, key, line = declare(*state)
        shapes[key] = line
        return [marker, *state.values()]

    return write


def _model_writer(cls: type) -> ValueWriter:
    name, fields = name_of(cls), tuple(_defaults(cls, "model"))
    derived = _derived_attributes(cls).difference(fields)

    @lru_cache(_CACHED)
    def declare(stored: tuple[str, ...], *fields_set: str) -> tuple[ExtType, bytes, bytes]:
        return _declare(Shape("model", name, fields, stored, tuple(sorted(fields_set))))

    latest: tuple[Any, ...] = (None,) * 4  # Neighbours in a list mostly have one shape.

    def write(value: Any, shapes: Shapes) -> TaggedArray:
        nonlocal latest
        state, fields_set, extra, private = _model_parts(value)
        if tuple(state) == fields:
            latest_set, marker, key, line = latest
            if fields_set != latest_set:
                marker, key, line = declare(fields, *fields_set)
                latest = fields_set.copy(), marker, key, line
        else:
            state = {key: item for key, item in state.items() if key not in derived}
            marker, key, line = declare(tuple(state), *fields_set)
        shapes[key] = line
        return [marker, *state.values(), extra, private]

    return write


def reader_for(line: bytes) -> tuple[bytes, ValueReader]:
    """Return the marker that a line of the table defines, and the reader of its tagged arrays."""
    marker, shape = _parse(line)
    misfit = None
    # Looked up on every read, because a module may have been reloaded since the last one.
    for cls in classes_named(shape.name):
        try:
            return marker, _reader(cls, line)
        except CodecError as error:
            misfit = misfit or error
    raise misfit or CodecError(
        f"The stored {shape.kind} {shape.name} can't be found. Import its module before reading, "
        "or restore the class under that name. A class defined in a function must appear in "
        "the graph's schemas."
    )


@lru_cache(_CACHED)
def _reader(cls: Any, line: bytes) -> ValueReader:
    _, shape = _parse(line)
    if kind_of(cls) != shape.kind:
        raise _misfit(shape, f"it is no longer a {shape.kind}", "Restore the class")
    match shape.kind:
        case "model":
            return _model_reader(cls, shape)
        case "dataclass":
            return _dataclass_reader(cls, shape)
        case "named tuple":
            read_state = _state_reader(cls, shape)
            return lambda items: tuple.__new__(cls, map(read_state(items).get, cls._fields))
        case "enum" | "flag":
            return _enum_reader(cls, shape)
        case "pydantic value":
            return lambda items: cls(items[0])


def _misfit(shape: Shape, problem: str, fix: str) -> CodecError:
    return CodecError(f"A stored {shape.name} no longer fits its class: {problem}. {fix}.")


def _defaults(cls: Any, kind: Kind) -> dict[str, Default | None]:
    """Map each field of a class to the maker of its default, if it has one."""
    if kind == "model":
        return {name: _model_default(field) for name, field in cls.__pydantic_fields__.items()}
    if kind == "dataclass":
        return {field.name: _dataclass_default(field) for field in dataclasses.fields(cls)}
    given = getattr(cls, "_field_defaults", {})
    return {name: _constant(given[name]) if name in given else None for name in cls._fields}


def _constant(value: Any) -> Default:
    return lambda _: value


def _model_default(field: Any) -> Default | None:
    if field.is_required():
        return None
    return lambda state: field.get_default(call_default_factory=True, validated_data=state)


def _dataclass_default(field: dataclasses.Field[Any]) -> Default | None:
    if (factory := field.default_factory) is not dataclasses.MISSING:
        return lambda _: factory()
    if type(field.default).__module__ == "pydantic.fields":  # `= Field(...)`
        return _model_default(field.default)
    return None if field.default is dataclasses.MISSING else _constant(field.default)


def _state_reader(cls: type, shape: Shape) -> Callable[[list[Any]], dict[str, Any]]:
    """Check a shape against today's class, and return what pairs its stored items with names."""
    defaults, stored = _defaults(cls, shape.kind), shape.stored
    added: dict[str, Default] = {}
    for name in shape.fields:
        if name not in defaults:
            raise _misfit(shape, f"the field {name!r} is gone", "Put it back, with a default")
    for name, default in defaults.items():
        if name not in shape.fields and name not in stored:
            if default is None:
                raise _misfit(shape, f"the field {name!r} is new", "Give it a default")
            added[name] = default

    def read(items: list[Any]) -> dict[str, Any]:
        state = dict(zip(stored, items))  # noqa: B905 (a keyword would slow this by a third)
        if added:
            for name, default in added.items():
                state[name] = default(state)
        return state

    return read


def _dataclass_reader(cls: type, shape: Shape) -> ValueReader:
    read_state, slots = _state_reader(cls, shape), slots_of(cls)

    def read(items: list[Any]) -> Any:
        value: Any = object.__new__(cls)
        state = read_state(items)
        for name, slot in slots.items():
            if name in state:
                slot.__set__(value, state.pop(name))
        if state:
            vars(value).update(state)
        return value

    return read


def model_assembler() -> Callable[[type, dict[str, Any], set[str], Any, Any], Any]:
    """Return what builds a pydantic model from its parts, with no validation."""
    slots = vars(sys.modules["pydantic.main"].BaseModel)
    set_state = slots["__dict__"].__set__
    set_fields_set = slots["__pydantic_fields_set__"].__set__
    set_extra = slots["__pydantic_extra__"].__set__
    set_private = slots["__pydantic_private__"].__set__
    new = object.__new__

    def assemble(
        cls: type, state: dict[str, Any], fields_set: set[str], extra: Any, private: Any
    ) -> Any:
        model: Any = new(cls)
        set_state(model, state)
        set_fields_set(model, fields_set)
        set_extra(model, extra)
        set_private(model, private)
        return model

    return assemble


def _model_reader(cls: Any, shape: Shape) -> ValueReader:
    read_state, assemble = _state_reader(cls, shape), model_assembler()
    fields_set, private_attributes = set(shape.fields_set), cls.__private_attributes__

    def read(items: list[Any]) -> Any:
        state, private = read_state(items), items[-1]
        if private_attributes:
            private = _with_private_defaults(private or {}, private_attributes, state)
        return assemble(cls, state, fields_set.copy(), items[-2], private)

    return read


def _with_private_defaults(
    private: dict[str, Any], attributes: dict[str, Any], state: dict[str, Any]
) -> dict[str, Any]:
    undefined = sys.modules["pydantic_core"].PydanticUndefined
    for name, attribute in attributes.items():
        if name not in private:
            default = attribute.get_default(call_default_factory=True, validated_data=state)
            if default is not undefined:
                private[name] = default
    return private


def _enum_reader(cls: Any, shape: Shape) -> ValueReader:
    find = cls if shape.kind == "flag" else cls.__members__.__getitem__

    def read(items: list[Any]) -> Any:
        try:
            return find(items[0])
        except (KeyError, ValueError):
            raise _misfit(shape, f"the member {items[0]!r} is gone", "Put it back") from None

    return read
