"""The shape of a run's context."""

from __future__ import annotations

import inspect
from dataclasses import is_dataclass
from functools import cached_property

from stepwire_server.graphs.info import ContextKeys
from stepwire_server.graphs.shape import InputShape, is_typed_dict


class ContextShape(InputShape):
    """An engine builds a dataclass or a model from the keys that it is given."""

    @cached_property
    def context_keys(self) -> ContextKeys:
        keys = self._accepted_keys
        return ContextKeys(None if keys is None else frozenset(keys), self._has_defaults)

    @cached_property
    def _parameters(self) -> list[inspect.Parameter] | None:
        is_built = is_dataclass(self.whole) or hasattr(self.whole, "model_fields")
        return list(inspect.signature(self.whole).parameters.values()) if is_built else None

    @cached_property
    def _accepted_keys(self) -> set[str] | None:
        """None if any will do."""
        if self._parameters is None:
            return set(self.whole.__annotations__) if is_typed_dict(self.whole) else None
        if any(item.kind is item.VAR_KEYWORD for item in self._parameters):
            return None
        # A model's signature has a field's alias in place of its name.
        return {*(item.name for item in self._parameters), *getattr(self.whole, "model_fields", ())}

    @cached_property
    def _has_defaults(self) -> bool:
        return self._parameters is not None and not any(map(is_required, self._parameters))


def is_required(parameter: inspect.Parameter) -> bool:
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not variadic
