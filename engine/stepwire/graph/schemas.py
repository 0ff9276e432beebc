"""Reads a state's class: which channels its keys are, and how a node's input is built."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Optional, get_args, get_origin

from stepwire.annotations import (
    field_aliases,
    field_defaults,
    field_types,
    is_dataclass_or_model,
    is_typed_dict,
    optional_of,
    required_keys,
)
from stepwire.channels import BaseChannel, BinaryOperatorAggregate, Channel, DeltaChannel, LastValue
from stepwire.codec import declare_types
from stepwire.constants import ROOT, VALIDATED
from stepwire.errors import InvalidGraphError
from stepwire.spec.nodes import Reader, select


class Managed(NamedTuple):
    """Marks a key that the engine computes, from the step's number and the last that may run."""

    compute: Callable[[int, int], Any]


IsLastStep = Annotated[bool, Managed(lambda step, last: last - step == 1)]
RemainingSteps = Annotated[int, Managed(lambda step, last: last - step)]


class Schema:
    """A TypedDict, dataclass or pydantic model. Any other type is a state with one value."""

    def __init__(
        self, declared: Any, markers: Mapping[str, Channel | Managed] | None = None
    ) -> None:
        """`markers` has each key's channel, if another library has read the class already."""
        self.declared = declared
        self.channels: dict[str, Channel] = {}
        self.managed: dict[str, Callable[[int, int], Any]] = {}
        types, defaults = field_types(declared), field_defaults(declared)
        self.aliases = field_aliases(declared, types)
        keyed = bool(types) or is_typed_dict(declared) or is_dataclass_or_model(declared)
        if markers is None:
            annotated = types if keyed else {ROOT: declared}
            markers = {key: _marker(key, annotation) for key, annotation in annotated.items()}
        for key, marker in markers.items():
            if isinstance(marker, Managed):
                self.managed[key] = marker.compute
            elif isinstance(marker, BinaryOperatorAggregate) and key in defaults:
                self.channels[key] = marker.with_default(defaults[key])
            else:
                self.channels[key] = marker
        self.keys: str | tuple[str, ...] = tuple(self.channels) if keyed else ROOT
        self.is_model = hasattr(declared, "model_fields")
        self._builds = is_dataclass_or_model(declared)
        self._select = select(tuple(markers) if keyed else ROOT)
        declare_types(declared)

    @property
    def reader(self) -> Reader:
        return self._read_instance if self._builds else self._select

    def by_name(self, values: Any) -> Any:
        """Values with each alias replaced by its key."""
        if not self.aliases or not isinstance(values, Mapping):
            return values
        return {self.aliases.get(key, key): value for key, value in values.items()}

    def instance(self, values: Any) -> Any:
        """Values as an instance of the class, unless they are too few to make one."""
        if not self._builds or not isinstance(values, dict):
            return values
        return self._build(values) if values.keys() >= set(required_keys(self.declared)) else values

    def validate(self, values: dict[str, Any]) -> None:
        """Raise if the model rejects the values. A key that is not yet written is no fault."""
        try:
            model = self._build(self._select(values))
        except ValueError as error:
            problems = error.errors() if hasattr(error, "errors") else ()
            if not problems or any(p["type"] != "missing" or len(p["loc"]) > 1 for p in problems):
                raise
        else:
            if not self.managed:
                values[VALIDATED] = model

    def _read_instance(self, values: dict[str, Any]) -> Any:
        model = values.pop(VALIDATED, None)
        return model if type(model) is self.declared else self._build(self._select(values))

    def _build(self, values: dict[str, Any]) -> Any:
        if self.is_model:
            return self.declared.model_validate(values, by_name=True)
        if self.aliases and hasattr(self.declared, "__pydantic_fields__"):
            return self._adapter.validate_python(values, by_name=True)
        return self.declared(**values)

    @cached_property
    def _adapter(self) -> Any:
        """For a pydantic dataclass, whose constructor knows a field only by its alias."""
        from pydantic import TypeAdapter

        return TypeAdapter(self.declared)


def _marker(key: str, annotation: Any) -> Channel | Managed:
    """The channel that `Annotated[type, reducer or channel]` asks for."""
    typ, *extras = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    if not extras and get_origin(inner := optional_of(typ)) is Annotated:
        typ, *extras = get_args(inner)
        typ = Optional[typ]  # noqa: UP045 (A forward reference has no `|`.)
    for extra in extras:
        if isinstance(extra, Managed):
            return extra
        if isinstance(extra, DeltaChannel):
            return type(extra)(extra.operator, typ)
        if isinstance(extra, BaseChannel):
            return extra.fresh()
        if isinstance(extra, type) and issubclass(extra, BaseChannel):
            return extra(typ)
    if extras and callable(extras[-1]) and not isinstance(extras[-1], type):
        _check_reducer(key, extras[-1])
        return BinaryOperatorAggregate(typ, extras[-1])
    return LastValue(annotation)


def _check_reducer(key: str, reducer: Callable[..., Any]) -> None:
    try:
        signature = inspect.signature(reducer)
    except ValueError:  # Some builtins, such as `max`, have none.
        return
    try:
        signature.bind(None, None)
    except TypeError:
        raise InvalidGraphError(
            f"Invalid reducer signature at key {key!r}: expected (old, new), got {signature}."
        ) from None
