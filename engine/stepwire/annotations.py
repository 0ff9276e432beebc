"""Reads what classes and functions declare: keys, parameters and their types."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from types import FunctionType, NoneType, UnionType
from typing import Annotated, Any, ClassVar, NamedTuple, NotRequired, Required, get_args, get_origin

from stepwire.errors import InvalidGraphError


def field_types(declared: Any) -> dict[str, Any]:
    """A class's keys, with their annotations whole."""
    cls = get_origin(declared) or declared
    if not isinstance(cls, type) or get_origin(declared) is Annotated:
        return {}
    if hasattr(cls, "model_fields"):
        return {name: field.rebuild_annotation() for name, field in cls.model_fields.items()}
    try:
        hints = typing.get_type_hints(cls, include_extras=True)
    except NameError as error:
        raise InvalidGraphError(
            f"Can't read the annotations of {cls.__name__}: {error}. Define what they name at the "
            "top level of its module."
        ) from None
    return {key: bare(hint) for key, hint in hints.items() if get_origin(hint) is not ClassVar}


def required_keys(declared: Any) -> list[str]:
    if hasattr(declared, "model_fields"):
        return [name for name, field in declared.model_fields.items() if field.is_required()]
    if dataclasses.is_dataclass(declared):
        return [field.name for field in dataclasses.fields(declared) if not _has_default(field)]
    return [
        key for key in field_types(declared) if key in getattr(declared, "__required_keys__", ())
    ]


class Default(NamedTuple):
    make: Callable[[], Any]
    is_constant: bool
    """Whether `make` runs none of the user's code."""


def field_defaults(declared: Any) -> dict[str, Default]:
    """The default of each field that has one, unless it depends on other fields."""
    cls = get_origin(declared) or declared
    if hasattr(cls, "__pydantic_fields__"):
        fields = cls.__pydantic_fields__.items()
        fields = [item for item in fields if not item[1].default_factory_takes_validated_data]
    else:
        fields = (
            [(f.name, f) for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        )
    return {name: _default(field) for name, field in fields if _has_default(field)}


def _has_default(field: Any) -> bool:
    if isinstance(field, dataclasses.Field):
        absent = dataclasses.MISSING
        return field.default is not absent or field.default_factory is not absent
    return not field.is_required()


def _default(field: Any) -> Default:
    if callable(factory := field.default_factory):
        return Default(factory, is_constant=factory in (list, dict, set, tuple, str, int, float))
    return Default(partial(deepcopy, field.default), is_constant=True)


def field_aliases(declared: Any, types: Mapping[str, Any]) -> dict[str, str]:
    """The key that each of pydantic's aliases stands for. A key's own name is never an alias."""
    aliases = {}
    for key, given in _validation_aliases(get_origin(declared) or declared, types).items():
        for choice in getattr(given, "choices", [given]):
            alias, *deeper = getattr(choice, "path", [choice])
            if isinstance(alias, str) and not deeper and alias not in types:
                aliases[alias] = key
    return aliases


def _validation_aliases(cls: Any, types: Mapping[str, Any]) -> dict[str, Any]:
    if hasattr(cls, "__pydantic_fields__"):
        return {key: field.validation_alias for key, field in cls.__pydantic_fields__.items()}
    generator = getattr(cls, "__pydantic_config__", {}).get("alias_generator")
    generated = {key: generator(key) for key in types} if callable(generator) else {}
    return generated | {
        key: extra.validation_alias
        for key, hint in types.items()
        for extra in getattr(hint, "__metadata__", ())
        if getattr(extra, "validation_alias", None)
    }


def optional_of(annotation: Any) -> Any:
    """The `X` of `X | None`, `Any` if there are several, and None if it is not optional."""
    options = get_args(annotation) if get_origin(annotation) in (typing.Union, UnionType) else ()
    if NoneType not in options:
        return None
    others = [option for option in options if option is not NoneType]
    return others[0] if len(others) == 1 else Any


def signature_hints(function: Any) -> tuple[Any, Any]:
    """The annotations of a function's first parameter and of its result, where they resolve."""
    if not inspect.isroutine(function) and not isinstance(function, partial):
        function = getattr(function, "__call__", None)  # noqa: B004
    try:
        hints = typing.get_type_hints(function)
    except (NameError, TypeError, ValueError):
        return None, None
    return hints.get(next(iter(parameter_names(function)), "")), hints.get("return")


def is_typed_dict(declared: Any) -> bool:
    return hasattr(get_origin(declared) or declared, "__required_keys__")


def is_dataclass_or_model(declared: Any) -> bool:
    return dataclasses.is_dataclass(declared) or hasattr(declared, "model_fields")


def bare(hint: Any) -> Any:
    """An annotation without `Required`, `NotRequired` or `ReadOnly`, wherever they stand in it."""
    origin = get_origin(hint)
    if origin in (Required, NotRequired) or getattr(origin, "_name", None) == "ReadOnly":
        return bare(get_args(hint)[0])
    if origin is Annotated:
        inner, *extras = get_args(hint)
        return Annotated[(bare(inner), *extras)]
    return hint


def parameter_names(function: Callable[..., Any]) -> Sequence[str]:
    """Read from a plain function's code, which takes a twentieth of the time of a signature."""
    if type(function) is FunctionType and not vars(function):  # A wrapper has attributes.
        code = function.__code__
        if not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Some builtins have no signature.
        return ()
