"""Copying the containers, models and registered types in a value, while sharing all else."""

from __future__ import annotations

from collections import ChainMap, OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from gc import get_referents
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from stepwire.codec.attributes import slots_of
from stepwire.codec.names import kind_of
from stepwire.codec.records import model_assembler
from stepwire.codec.registry import registration_of

T = TypeVar("T")

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})
_all_atoms = _ATOMS.issuperset
_WORTH_A_SURVEY = 8


def copy_containers(value: T) -> T:
    """Return a deep copy that shares the opaque objects in `value`, such as clients and locks.

    Subclasses keep their type, no constructor runs, and what was shared or cyclic within `value`
    is so within the copy. Dict keys and set items are hashable, so they are shared too.
    """
    if type(value) in _ATOMS:
        return value
    if isinstance(value, dict) and type(value) is dict and _all_atoms(map(type, value.values())):
        return cast(T, value.copy())
    copier = _Copier()
    result = copier.copy(value)
    copier.fill()
    return cast(T, result)


class _Copier:
    """Copies shallowly, then swaps in copies of the items, so depth costs no recursion."""

    __slots__ = ("copies", "unfilled")

    def __init__(self) -> None:
        self.copies: dict[int, Any] = {}
        self.unfilled: list[Any] = []
        """New lists and dicts that still hold the original's items."""

    def copy(self, value: Any) -> Any:
        identity = id(value)
        if identity in self.copies:
            return self.copies[identity]
        cls: type = type(value)
        if cls is dict or cls is list:
            result = value.copy()
            if result:
                self.unfilled.append(result)
        else:
            result = _copier_for(cls)(self, value)
        self.copies[identity] = result
        return result

    def fill(self) -> None:
        copy, atoms = self.copy, _ATOMS
        for container in self.unfilled:  # It grows meanwhile.
            if type(container) is dict:
                for key, item in container.items():
                    if type(item) not in atoms:
                        container[key] = copy(item)
            elif _are_flat_dicts(container):  # Rows or messages, with no Python code run for each.
                fresh = map(dict.copy, container)
                container[:] = map(self.copies.setdefault, map(id, container), fresh)
            elif not _all_atoms(map(type, container)):
                container[:] = map(copy, container)


def _are_flat_dicts(items: list[Any]) -> bool:
    return (
        len(items) >= _WORTH_A_SURVEY
        and set(map(type, items)) == {dict}
        and _all_atoms(map(type, get_referents(*items)))
    )


Copy = Callable[[_Copier, Any], Any]


def _share(_: _Copier, value: Any) -> Any:
    return value


@lru_cache(1024)
def _copier_for(cls: type) -> Copy:
    kind = kind_of(cls)
    if kind in ("enum", "flag"):
        return _share
    if kind == "model":
        return _model_copier(cls)
    if issubclass(cls, tuple):
        return _copy_tuple
    for base in (OrderedDict, defaultdict, dict, list, set, deque, bytearray, SimpleNamespace):
        if issubclass(cls, base):
            return _object_copier(cls, base)
    if kind in ("dataclass", "v1 model") or issubclass(cls, ChainMap | UserDict | UserList):
        return _object_copier(cls, object)
    return _copy_if_registered


def _copy_if_registered(_: _Copier, value: Any) -> Any:
    """Asks each time, since a class may be registered after its first copy."""
    registration = registration_of(type(value))
    if registration is None:
        return value
    if registration.copy is not None:
        return registration.copy(value)
    return registration.decode(copy_containers(registration.encode(value)))


def _copy_tuple(copier: _Copier, value: tuple[Any, ...]) -> tuple[Any, ...]:
    if _all_atoms(map(type, value)):
        return value
    try:
        result = tuple.__new__(type(value), list(map(copier.copy, value)))
    except TypeError:  # A tuple type written in C.
        return value
    if hasattr(value, "__dict__"):
        vars(result).update(vars(value))
    return result


def _model_copier(cls: type) -> Copy:
    assemble = model_assembler()

    def copy(copier: _Copier, model: Any) -> Any:
        state, extra = model.__dict__.copy(), model.__pydantic_extra__
        private = model.__pydantic_private__
        copier.unfilled.append(state)
        return assemble(
            cls,
            state,
            model.__pydantic_fields_set__.copy(),
            None if extra is None else copier.copy(extra),
            None if private is None else copier.copy(private),
        )

    return copy


def _object_copier(cls: type, base: Any) -> Copy:
    """Copy what the built-in `base` holds, and the attributes that `cls` adds to it."""
    slots = list(slots_of(cls).values())
    try:
        base.__new__(cls)
    except TypeError:  # It also derives from a type that we can't see into.
        return _share

    def copy(copier: _Copier, value: Any) -> Any:
        result = copier.copies[id(value)] = base.__new__(cls)
        if issubclass(base, dict):
            put = base.__setitem__
            for key, item in base.items(value):
                put(result, key, item if type(item) in _ATOMS else copier.copy(item))
        elif base is deque:
            base.__init__(result, map(copier.copy, value), value.maxlen)
        elif base is list:
            base.__init__(result, map(copier.copy, value))
        elif base is set or base is bytearray:
            base.__init__(result, value)
        for slot in slots:
            with suppress(AttributeError):  # The slot is empty.
                slot.__set__(result, copier.copy(slot.__get__(value)))
        if cls.__dictoffset__ and vars(value):
            vars(result).update(vars(value))
            copier.unfilled.append(vars(result))
        return result

    return copy
