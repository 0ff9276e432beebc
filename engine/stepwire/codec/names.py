"""How a class is named in stored bytes, and found again without importing what they name."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from dataclasses import is_dataclass
from enum import Enum, Flag
from types import ModuleType
from typing import Any, Literal, NamedTuple

from stepwire.codec.known_libraries import modules_of

Kind = Literal[
    "dataclass",
    "model",
    "v1 model",
    "named tuple",
    "enum",
    "flag",
    "pydantic value",
    "exception",
    "object",
    "registered",
]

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
        return f"{self.module}.{self.qualname}" if self.module else self.qualname


# Classes that their module doesn't hold, with their serials, oldest first.
_local_classes: dict[tuple[str, str], dict[type, int]] = {}
_lock = threading.Lock()


def kind_of(cls: type) -> Kind | None:
    """Say which kind of declared class `cls` is, if any."""
    if issubclass(cls, Enum):
        return "flag" if issubclass(cls, Flag) else "enum"
    if issubclass(cls, tuple):
        return "named tuple" if hasattr(cls, "_fields") else None
    if is_model_class(cls):
        return "model"
    if _derives_from(cls, "pydantic.v1.main"):
        return "v1 model"
    if is_dataclass(cls) and _is_plain_object(cls):
        return "dataclass"
    if cls.__name__.endswith(_PYDANTIC_VALUES.get(cls.__module__, ())):
        return "pydantic value"
    return None


def is_model_class(cls: type) -> bool:
    """Tell a pydantic model without importing pydantic."""
    return _derives_from(cls, "pydantic.main")


def _derives_from(cls: type, module: str) -> bool:
    return getattr(sys.modules.get(module), "BaseModel", None) in cls.__mro__


def _is_plain_object(cls: type) -> bool:
    """Tell whether attributes are all that an instance holds, unlike a list or an exception."""
    try:
        object.__new__(cls)
    except TypeError:
        return False
    return True


def name_of(cls: type) -> ClassName:
    """Name a class, and remember it if its module can't give it back."""
    place = cls.__module__, cls.__qualname__
    if held_by_module(*place) is cls:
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
    held = held_by_module(name.module, name.qualname)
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


def held_by_module(module: str, qualname: str) -> type | None:
    """Return the class that a module holds under this name, if it is loaded or of a library."""
    if module not in sys.modules:
        for _ in modules_of(module):
            if module in sys.modules:
                break
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        # Not getattr: a module's `__getattr__` may import.
        found = vars(found).get(part) if isinstance(found, type | ModuleType) else None
    return found if isinstance(found, type) else None
