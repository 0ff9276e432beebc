"""How a class is named in stored bytes, and found again without importing what they name."""

from __future__ import annotations

import sys
import threading
import typing
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum, Flag
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, NamedTuple

Kind = Literal["dataclass", "model", "named tuple", "enum", "flag", "pydantic value"]

_NAMESAKES_KEPT = 256
_PYDANTIC_VALUES = {
    "pydantic.types": ("SecretStr", "SecretBytes"),
    "pydantic.networks": ("Url", "Dsn"),
    "pydantic_core._pydantic_core": ("Url", "TzInfo"),
    "pydantic_core": ("Url", "TzInfo"),
}
"""How the names of pydantic's own scalar types end, by module."""


class ClassName(NamedTuple):
    module: str
    qualname: str
    serial: int
    """0 for a class that its module holds. Otherwise it tells local namesakes apart."""

    def __str__(self) -> str:
        return f"{self.module}.{self.qualname}"


# Classes that their module doesn't hold, with their serials, oldest first.
_local_classes: dict[tuple[str, str], dict[type, int]] = {}
_lock = threading.Lock()


def kind_of(cls: type) -> Kind | None:
    """Say which of the storable kinds of class `cls` is, if any."""
    if issubclass(cls, Enum):
        return "flag" if issubclass(cls, Flag) else "enum"
    if issubclass(cls, tuple):
        return "named tuple" if hasattr(cls, "_fields") else None
    if is_model_class(cls):
        return "model"
    if is_dataclass(cls):
        return "dataclass"
    if cls.__name__.endswith(_PYDANTIC_VALUES.get(cls.__module__, ())):
        return "pydantic value"
    return None


def is_model_class(cls: type) -> bool:
    """Tell a pydantic model without importing pydantic."""
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    return base is not None and base in cls.__mro__


def name_of(cls: type) -> ClassName:
    """Name a class, and remember it if its module can't give it back."""
    place = cls.__module__, cls.__qualname__
    if _held_by_module(*place) is cls:
        return ClassName(*place, 0)
    with _lock:
        namesakes = _local_classes.setdefault(place, {})
        if cls not in namesakes:
            namesakes[cls] = next(reversed(namesakes.values()), 0) + 1
            if len(namesakes) > _NAMESAKES_KEPT:  # A class that is made anew on each call.
                del namesakes[next(iter(namesakes))]
        return ClassName(*place, namesakes[cls])


def classes_named(name: ClassName) -> Iterable[type]:
    """Yield the classes that `name` may stand for, the likeliest first."""
    held = _held_by_module(name.module, name.qualname)
    if held is not None and not name.serial:
        yield held
        return
    with _lock:
        namesakes = _local_classes.get(name[:2], {}).copy()
    yield from (cls for cls, serial in namesakes.items() if serial == name.serial)
    if held is not None:
        yield held
    yield from reversed(namesakes)
    generic_name, bracket, _ = name.qualname.partition("[")
    if bracket:
        # `Box[int]` exists only once some code has spelled it. Until then a `Box` is its equal.
        for generic in classes_named(ClassName(name.module, generic_name, 0)):
            subclasses: list[type] = type.__subclasses__(generic)
            yield from (cls for cls in subclasses if cls.__qualname__ == name.qualname)
            yield generic


def _held_by_module(module: str, qualname: str) -> type | None:
    if module not in sys.modules and module.startswith("langchain_core.messages."):
        _finish_importing_messages()
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        # Not getattr: a module's `__getattr__` may import.
        found = vars(found).get(part) if isinstance(found, type | ModuleType) else None
    return found if isinstance(found, type) else None


def _finish_importing_messages() -> None:
    """LangChain loads each message class on first use; its user expects to read them all."""
    if "langchain_core" in sys.modules:
        import_module("langchain_core.messages.utils")


def register_types(*annotations: Any) -> None:
    """Make every class that these annotations reach readable, even if it is a local one."""
    pending = list(annotations)
    seen: dict[int, Any] = {}  # By id, since not every annotation is hashable.
    while pending:
        annotation = pending.pop()
        if id(annotation) not in seen:
            seen[id(annotation)] = annotation
            pending.extend(_visit(annotation))


def _visit(annotation: Any) -> Iterable[Any]:
    """Register one annotation, and return those that it mentions."""
    if (origin := typing.get_origin(annotation)) is not None:
        return origin, *typing.get_args(annotation)
    if isinstance(annotation, Enum):  # An argument of `Literal`.
        return (type(annotation),)
    if type(annotation).__name__ == "TypeAliasType":
        with suppress(NameError):
            return (annotation.__value__,)
    if not isinstance(annotation, type):
        return (annotation.__supertype__,) if isinstance(annotation, typing.NewType) else ()
    if annotation.__module__ == "builtins" or annotation.__module__.startswith("langchain_core."):
        return ()
    kind = kind_of(annotation)
    if kind is not None:
        name_of(annotation)
    if kind == "model":
        return [
            field.annotation for field in vars(annotation).get("__pydantic_fields__", {}).values()
        ]
    # Annotations that are strings are left unread: they can only name what a module holds.
    return [
        hint
        for base in annotation.__mro__
        for hint in getattr(base, "__annotations__", {}).values()
    ]
