"""Checks a request's values against a graph's types, before anything is stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_origin

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from stepwire import START
from stepwire_server.errors import Invalid
from stepwire_server.json_text import dumps


@dataclass(frozen=True)
class InputShape:
    """The values are only checked. The graph gets them as they were sent."""

    keys: Mapping[str, Any] | None = None
    """Each key with its type. A key with a reducer has `Any`, since its updates may differ."""
    whole: Any = Any
    """The type of the value as a whole."""
    aliases: Mapping[str, str] | None = None
    """The other names under which the graph takes its keys."""

    def check(self, value: Any, field: str, *, coerced: bool = False) -> None:
        """Keys may be left out. A value that the graph has `coerced` need only be convertible."""
        if self.keys is None:
            partial = coerced and is_typed_dict(self.whole)
            _check(self._adapters.get(""), value, field, strict=not coerced, partial=partial)
            return
        if not isinstance(value, dict):
            raise Invalid(
                "invalid_input", f"{field}: Expected an object with keys from {list(self.keys)}."
            )
        if self.aliases:
            value = {self.aliases.get(key, key): item for key, item in value.items()}
        if unknown := [key for key in value if key not in self.keys]:
            raise Invalid(
                "invalid_input",
                f"{field}: The graph has no key {unknown[0]!r}. Its keys are {list(self.keys)}.",
            )
        if isinstance(self.whole, type) and issubclass(self.whole, BaseModel):
            self._check_model(self.whole, value, field)
        else:
            for key, item in value.items():
                _check(self._adapters.get(key), item, f"{field}.{key}", strict=True)

    def _check_model(self, model: type[BaseModel], value: dict[str, Any], field: str) -> None:
        """A model has its own say on coercion, and its own validators."""
        typed = {key: item for key, item in value.items() if (self.keys or {})[key] is not Any}
        try:
            model.model_validate(typed, by_name=True)
        except ValidationError as error:
            for problem in error.errors():
                if problem["loc"] and problem["loc"][0] in typed:
                    raise _refusal(field, problem) from None
        except Exception:  # A validator's own. It may want keys that the thread already has.
            return

    @cached_property
    def _adapters(self) -> dict[str, TypeAdapter[Any] | None]:
        types = {"": self.whole} if self.keys is None else self.keys
        return {key: _adapter(annotation) for key, annotation in types.items()}


def shape_of(
    channels: Mapping[str, Any], plain: type, keys: str | Sequence[str], schema: Any = Any
) -> InputShape:
    """`plain` is the engine's class of channel that takes a value of its key's own type."""

    def type_of(key: str) -> Any:
        is_plain = key == START or isinstance(channels[key], plain)
        return channels[key].ValueType if is_plain else Any

    if isinstance(keys, str):
        return InputShape(whole=type_of(keys))
    return InputShape({key: type_of(key) for key in keys}, schema)


def name_by_key(schema: dict[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    """A JSON schema of values that a graph gives out, which are under keys and not aliases."""
    if "properties" in schema:
        schema["properties"] = {aliases.get(k, k): v for k, v in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = [aliases.get(name, name) for name in schema["required"]]
    return schema


def mark_reducers(
    schema: dict[str, Any] | None, channels: Mapping[str, Any], reducing: tuple[type, ...]
) -> None:
    """Tell a client which keys of a state's JSON schema add an update to what they hold."""
    for key, described in (schema or {}).get("properties", {}).items():
        if isinstance(channels.get(key), reducing):
            described["x-reducer"] = True


def is_typed_dict(annotation: Any) -> bool:
    """`typing.is_typeddict` doesn't know those of `typing_extensions`."""
    return hasattr(annotation, "__required_keys__")


def _adapter(annotation: Any) -> TypeAdapter[Any] | None:
    """For a type that pydantic can't describe, the check stops at its container, or is left out."""
    container = dict if is_typed_dict(annotation) else get_origin(annotation)
    for candidate in (annotation, container if container in (dict, list) else Any):
        with suppress(PydanticUserError, NameError):
            return None if candidate is Any else TypeAdapter(candidate)
    return None


def _check(
    adapter: TypeAdapter[Any] | None, value: Any, field: str, *, strict: bool, partial: bool = False
) -> None:
    try:
        if adapter:
            adapter.validate_json(dumps(value), strict=strict)
    except ValidationError as error:
        for problem in error.errors():
            if not (partial and problem["type"] == "missing" and len(problem["loc"]) == 1):
                raise _refusal(field, problem) from None
    except Exception:  # A validator's own, or a type that names something undefined.
        return


def _refusal(field: str, problem: Mapping[str, Any]) -> Invalid:
    path = ".".join([field, *map(str, problem["loc"])])
    return Invalid("invalid_input", f"{path}: {problem['msg']}.")
