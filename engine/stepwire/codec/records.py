"""The tagged arrays of declared classes: dataclasses, pydantic models, named tuples and enums.

Every field is stored, so a default that changes later doesn't change an old value. No constructor
or validator runs on reading.

Say `User(name="a", age=3)` was stored. If the class has since gained `tags=()`, it reads with that
default. If it has lost `age`, it reads without it, though a model that allows extra fields keeps
it as one, as it would from JSON. Two changes are errors, since reading on would invent data:

- A new field has no default.
- `age` is lost and `years=0` is gained. That may be a rename, which would turn 3 into 0.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgpack import ExtType

from stepwire.codec.attributes import (
    attributes_getter,
    derived_attributes,
    set_attributes,
    slots_of,
)
from stepwire.codec.names import Kind, name_of
from stepwire.codec.shapes import (
    CACHED,
    IsStorable,
    Shape,
    Shapes,
    TaggedArray,
    ValueReader,
    ValueWriter,
    attributes_writer,
    checked,
    declare,
    fixed_writer,
    misfit,
)
from stepwire.errors import CodecError

Default = Callable[[dict[str, Any]], Any]
"""Makes a field's default, given the other fields."""

_MAY_BE_BLANK = frozenset({bool, int, float, str, bytes, tuple, list, set, dict})

_model_parts = attrgetter(
    "__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"
)


def record_writer(cls: type, kind: Kind, is_storable: IsStorable) -> ValueWriter:
    """Return the writer for a class to which `kind_of` gives this kind."""
    shape = Shape(kind, name_of(cls))
    match kind:
        case "enum":
            return fixed_writer(shape, _split_enum)
        case "flag":
            return fixed_writer(shape, lambda flag: (flag.value,))
        case "pydantic value":
            return fixed_writer(shape, _split_pydantic_value)
    fields = tuple(_defaults(cls, kind))
    shape = shape._replace(fields=fields, stored=fields)
    if kind == "model":
        return _model_writer(cls, shape, is_storable)
    if kind == "named tuple":
        return fixed_writer(shape, iter)
    # Not only the fields: `__post_init__` won't run again to set the other attributes.
    return attributes_writer(shape, attributes_getter(cls, slots_of(cls), fields))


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


def _model_writer(cls: Any, shape: Shape, is_storable: IsStorable) -> ValueWriter:
    fields, get_parts = shape.fields, _model_parts_getter(cls, is_storable)
    derived = derived_attributes(cls).difference(fields)

    @lru_cache(CACHED)
    def declared(stored: tuple[str, ...], *fields_set: str) -> tuple[ExtType, bytes, bytes]:
        return declare(shape._replace(stored=stored, fields_set=tuple(sorted(fields_set))))

    latest: tuple[Any, ...] = (None,) * 4  # Neighbours in a list mostly have one shape.

    def write(value: Any, shapes: Shapes) -> TaggedArray:
        nonlocal latest
        state, fields_set, extra, private = get_parts(value)
        if tuple(state) == fields:
            latest_set, marker, key, line = latest
            if fields_set != latest_set:
                marker, key, line = declared(fields, *fields_set)
                latest = fields_set.copy(), marker, key, line
        else:
            state = {key: item for key, item in state.items() if key not in derived}
            marker, key, line = declared(tuple(state), *fields_set)
        shapes[key] = line
        return [marker, *state.values(), extra, private]

    return write


def _model_parts_getter(cls: Any, is_storable: IsStorable) -> Callable[[Any], tuple[Any, ...]]:
    """Return what gets a model's parts, less the unstorable ones that its class can make again."""
    excluded = {
        name: default
        for name, field in cls.__pydantic_fields__.items()
        if field.exclude and (default := _model_default(field))
    }
    attributes = cls.__private_attributes__
    if not excluded and not attributes:
        return _model_parts

    def is_remade(name: str, item: Any) -> bool:
        attribute = attributes.get(name)
        return attribute is not None and (
            bool(attribute.default_factory) or item is attribute.default
        )

    def get(model: Any) -> tuple[Any, ...]:
        state, fields_set, extra, private = _model_parts(model)
        for name, default in excluded.items():
            if not is_storable(state.get(name)):
                state = state | {name: default(state)}
        private = private and {
            name: item
            for name, item in private.items()
            if not is_remade(name, item) or is_storable(item)
        }
        return state, fields_set, extra, private

    return get


def record_reader(cls: Any, shape: Shape) -> ValueReader:
    """Return the reader of a shape's tagged arrays as `cls`, which is of the shape's kind."""
    match shape.kind:
        case "model":
            return _model_reader(cls, shape)
        case "named tuple":
            read_state = _state_reader(cls, shape)
            return lambda items: tuple.__new__(cls, map(read_state(items).get, cls._fields))
        case "enum" | "flag":
            return _enum_reader(cls, shape)
        case "pydantic value":
            return lambda items: cls(checked(items[0], str, bytes, float))
    return _dataclass_reader(cls, shape)


def lost_fields(cls: type, shape: Shape) -> list[str]:
    """Name the fields that the class had when the shape was stored, and has no more."""
    if shape.kind not in ("model", "v1 model", "dataclass", "named tuple"):
        return []
    today = _defaults(cls, shape.kind)
    return [name for name in shape.fields if name not in today]


def dropped_fields(cls: Any, shape: Shape) -> set[str]:
    """Name the lost fields whose values are not kept as extra fields."""
    keeps_extras = shape.kind == "model" and cls.model_config.get("extra") == "allow"
    return set(lost_fields(cls, shape)).difference(shape.fields_set if keeps_extras else ())


def _defaults(cls: Any, kind: Kind) -> dict[str, Default | None]:
    """Map each field of a class to the maker of its default, if it has one."""
    if kind == "model":
        return {name: _model_default(field) for name, field in cls.__pydantic_fields__.items()}
    if kind == "v1 model":
        return {name: _v1_default(field) for name, field in cls.__fields__.items()}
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


def _v1_default(field: Any) -> Default | None:
    return None if field.required else lambda _: field.get_default()


def _dataclass_default(field: dataclasses.Field[Any]) -> Default | None:
    if (factory := field.default_factory) is not dataclasses.MISSING:
        return lambda _: factory()
    if type(field.default).__module__ == "pydantic.fields":  # `= Field(...)`
        return _model_default(field.default)
    return None if field.default is dataclasses.MISSING else _constant(field.default)


def _state_reader(cls: type, shape: Shape) -> Callable[[list[Any]], dict[str, Any]]:
    """Check a shape against today's class, and return what pairs its stored items with names."""
    defaults, stored = _defaults(cls, shape.kind), shape.stored
    dropped = dropped_fields(cls, shape)
    added: dict[str, Default] = {}
    for name, default in defaults.items():
        if name not in shape.fields and name not in stored and name not in shape.fields_set:
            if default is None:
                raise misfit(shape, f"the field {name!r} is new", "Give it a default")
            added[name] = default

    def read(items: list[Any]) -> dict[str, Any]:
        state = dict(zip(stored, items))  # noqa: B905 (a keyword would slow this by a third)
        if added or dropped:
            if added:
                _refuse_rename(shape, state, dropped, added)
            state = {name: item for name, item in state.items() if name not in dropped}
            for name, default in added.items():
                state[name] = default(state)
        return state

    return read


def _refuse_rename(
    shape: Shape, state: dict[str, Any], dropped: set[str], added: Iterable[str]
) -> None:
    """Raise if a dropped field holds a value, which one of the added fields may be meant to."""
    for name, item in state.items():
        if name not in dropped or item is None:
            continue
        is_unset = shape.kind == "model" and name not in shape.fields_set
        if not (is_unset and type(item) in _MAY_BE_BLANK and not item):
            raise misfit(
                shape,
                f"the field {name!r} is gone and {' or '.join(map(repr, added))} is new, so a "
                "rename may lose its value",
                f"Keep {name!r} in the class, with a default, while such values are stored",
            )


def _dataclass_reader(cls: type, shape: Shape) -> ValueReader:
    read_state, slots = _state_reader(cls, shape), slots_of(cls)

    def read(items: list[Any]) -> Any:
        value: Any = object.__new__(cls)
        set_attributes(value, slots, read_state(items))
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
    fields_set = set(shape.fields_set) - dropped_fields(cls, shape)
    private_attributes = cls.__private_attributes__
    now_extra = [name for name in lost_fields(cls, shape) if name in fields_set]
    # A field that is new may have been stored as an extra one: an API outruns its SDK.
    once_extra = fields_set.intersection(cls.__pydantic_fields__).difference(shape.stored)

    def read(items: list[Any]) -> Any:
        state, extra, private = read_state(items), items[-2], items[-1]
        if now_extra or once_extra:
            extra = {name: state.pop(name) for name in now_extra if name in state} | (extra or {})
            state |= {name: extra.pop(name) for name in once_extra}
            extra = extra if cls.model_config.get("extra") == "allow" else None
        if private_attributes:
            private = _with_private_defaults(private or {}, private_attributes, state)
        return assemble(cls, state, fields_set.copy(), extra, private)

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
            raise misfit(shape, f"the member {items[0]!r} is gone", "Put it back") from None

    return read
