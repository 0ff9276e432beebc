"""An instance's attributes, in its slots and its `__dict__`, got and set past its own methods."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property
from types import MemberDescriptorType
from typing import Any

Slots = dict[str, MemberDescriptorType]


def slots_of(cls: type, beyond: type = object) -> Slots:
    """Return the descriptors of the slots that `cls` has and its base `beyond` doesn't."""
    return {
        name: attribute
        for base in reversed(cls.__mro__)
        if base not in beyond.__mro__
        for name, attribute in vars(base).items()
        if isinstance(attribute, MemberDescriptorType) and name not in ("__dict__", "__weakref__")
    }


def derived_attributes(cls: type) -> set[str]:
    """Name what an instance's `__dict__` may hold that is no part of its value."""
    return {"__orig_class__"} | {
        name
        for base in cls.__mro__
        for name, attribute in vars(base).items()
        if isinstance(attribute, cached_property)
    }


def attributes_getter(
    cls: type, slots: Slots, fields: Collection[str] = ()
) -> Callable[[Any], dict[str, Any]]:
    """Return what gets an instance's attributes, less the derived ones that are not `fields`."""
    derived = derived_attributes(cls).difference(fields)

    def get(value: Any) -> dict[str, Any]:
        state = vars(value) if cls.__dictoffset__ else {}
        if not derived.isdisjoint(state):
            state = {name: item for name, item in state.items() if name not in derived}
        if not slots:
            return state
        filled = {}
        for name, slot in slots.items():
            try:  # noqa: SIM105 (`suppress` would double the cost of a slot)
                filled[name] = slot.__get__(value)
            except AttributeError:
                pass
        return filled | state

    return get


def set_attributes(value: Any, slots: Slots, state: dict[str, Any]) -> None:
    """Move the entries of `state` into an instance."""
    for name, slot in slots.items():
        if name in state:
            slot.__set__(value, state.pop(name))
    if state:
        vars(value).update(state)
