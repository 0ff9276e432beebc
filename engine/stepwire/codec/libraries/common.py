"""What the registrations of several libraries share."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from stepwire.codec.registry import register_type


def register(
    cls: type,
    encode: Callable[[Any], Any],
    decode: Callable[[Any], Any],
    to_json: Callable[[Any], Any] = str,
    copy: Callable[[Any], Any] = lambda immutable: immutable,
) -> None:
    """Register a class as `library.Class`, a name that outlasts a move between modules."""
    name = f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
    register_type(cls, name=name, encode=encode, decode=decode, to_json=to_json, copy=copy)


def register_constant(constant: Any) -> None:
    """Register the one instance of a class, which stands for a missing value."""
    register(type(constant), lambda _: None, lambda _: constant, lambda _: None)


def register_sentinels(sdk: ModuleType) -> None:
    """Register the marks for an argument that is not given. They compare by identity."""
    for cls in (getattr(sdk, name) for name in ("NotGiven", "Omit") if hasattr(sdk, name)):
        _register_sentinel(
            cls, {name: item for name, item in vars(sdk).items() if type(item) is cls}
        )


def _register_sentinel(cls: type, instances: dict[str, Any]) -> None:
    register(
        cls,
        lambda mark: next((name for name, item in instances.items() if item is mark), None),
        lambda name: instances.get(name, cls()),
        lambda _: None,
    )
