"""The classes that graphs' schemas name, among which a local or a moved class is found.

Say `shop.models.Order` was stored, and the class now lives in `shop.orders`. It is a candidate
if a schema reaches it, and if `shop.models` is known not to hold an `Order` any more.
"""

from __future__ import annotations

import sys
import threading
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from importlib.machinery import PathFinder
from typing import Any
from weakref import WeakSet

from stepwire.codec.known_libraries import modules_of
from stepwire.codec.names import ClassName, held_by_module, is_model_class, name_of

Hints = Callable[[type], Iterable[Any]]

_declared: WeakSet[type] = WeakSet()
_lock = threading.Lock()


def declare_types(*annotations: Any) -> None:
    """Make every class that these annotations reach readable, even a local or a moved one."""
    for cls in _classes_reached(annotations, _written_hints):
        if not _is_typed_dict(cls):
            name_of(cls)
        with _lock:
            _declared.add(cls)
    _declared_by_name.cache_clear()


def successors_of(name: ClassName) -> set[type]:
    """Return the classes that may be the one that was stored as `name`, and has moved."""
    path, bracket, arguments = name.qualname.partition("[")
    bare = path.rpartition(".")[2]
    found = {
        *_declared_by_name().get(bare + bracket + arguments, ()),
        *filter(
            None, (held_by_module(module.__name__, bare) for module in modules_of(name.module))
        ),
    }
    return set() if found and _awaits_import(name.module) else found


@cache
def _declared_by_name() -> dict[str, list[type]]:
    with _lock:
        roots = list(_declared)
    by_name: dict[str, list[type]] = {}
    for cls in _classes_reached(roots, _evaluated_hints):
        # A class that a reload has replaced is no rival to its replacement.
        if not _is_typed_dict(cls) and held_by_module(cls.__module__, cls.__qualname__) in (
            cls,
            None,
        ):
            by_name.setdefault(cls.__name__, []).append(cls)
    return by_name


def _awaits_import(module: str) -> bool:
    """Tell a module that exists but isn't loaded, and so may still hold the class."""
    if module in sys.modules:
        return False
    path = None
    for part in module.split("."):
        spec = PathFinder.find_spec(part, path)
        if spec is None:
            return False
        path = list(spec.submodule_search_locations or ())
    return True


def _is_typed_dict(cls: type) -> bool:
    return issubclass(cls, dict) and hasattr(cls, "__total__")


def _classes_reached(annotations: Iterable[Any], hints: Hints) -> Iterator[type]:
    pending = list(annotations)
    seen: dict[int, Any] = {}  # By id, since not every annotation is hashable.
    while pending:
        annotation = pending.pop()
        if id(annotation) in seen:
            continue
        seen[id(annotation)] = annotation
        if typing.get_origin(annotation) is not None or not isinstance(annotation, type):
            pending.extend(_parts(annotation))
        elif annotation.__module__.partition(".")[0] not in ("builtins", "langchain_core"):
            yield annotation
            pending.extend(
                _field_types(annotation) if is_model_class(annotation) else hints(annotation)
            )


def _parts(annotation: Any) -> Iterable[Any]:
    """Return the annotations that one mentions, which is not a class."""
    if (origin := typing.get_origin(annotation)) is not None:
        return origin, *typing.get_args(annotation)
    if isinstance(annotation, Enum):  # An argument of `Literal`.
        return (type(annotation),)
    if type(annotation).__name__ == "TypeAliasType":
        with suppress(NameError):
            return (annotation.__value__,)
    return (annotation.__supertype__,) if isinstance(annotation, typing.NewType) else ()


def _field_types(model: type) -> list[Any]:
    return [field.annotation for field in vars(model).get("__pydantic_fields__", {}).values()]


def _written_hints(cls: type) -> Iterable[Any]:
    """Annotations that are strings are left unread: they can't name a local class."""
    return [hint for base in cls.__mro__ for hint in getattr(base, "__annotations__", {}).values()]


def _evaluated_hints(cls: type) -> Iterable[Any]:
    try:
        return typing.get_type_hints(cls).values()
    except Exception:  # An annotation is any expression, and may be meant only for a type checker.
        return _written_hints(cls)
