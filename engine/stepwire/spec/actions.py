"""A user's callable, with its calling convention worked out once."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from stepwire.annotations import parameter_names
from stepwire.control import Send
from stepwire.errors import InvalidGraphError

INJECTED = ("config", "runtime", "writer", "store")
_INJECTED_TYPES = {"config": "Config", "writer": "Writer", "store": "Store", "error": "Error"}
"""A parameter that has a default, and a type whose name lacks this word, is the user's own."""

_HARMLESS_BUILTINS = "abs all any bool dict enumerate float getattr hasattr int isinstance len list"
_HARMLESS_METHODS = "content endswith get items keys lower startswith strip tool_calls values"
_HARMLESS_NAMES = frozenset(
    f"{_HARMLESS_BUILTINS} max min range set sorted str sum tuple zip {_HARMLESS_METHODS}".split()
)


@dataclass(slots=True, eq=False)
class Action:
    source: Any
    """What the user gave."""
    sync: Callable[..., Any] | None = None
    coroutine: Callable[..., Any] | None = None
    needs: tuple[str, ...] = ()
    """The parameters that the engine fills in."""
    run_inline: bool = False
    """It can't block, so it needs no thread."""
    scheduler_aware: bool = False
    """Its coroutine waits only through the run's scheduler, so a blocking run can call it too."""
    direct_call: Callable[[Any], Any] | None = None
    """`sync`, if the engine has nothing to fill in: a caller that may block can just call it."""


def action_for(source: Any, *, accepts: tuple[str, ...] = INJECTED, skip: int = 1) -> Action:
    """How to call a function, a compiled graph, or anything with `invoke` and `ainvoke`.

    Past its first `skip` parameters, those named in `accepts` are filled in by the engine.
    """
    if hasattr(source, "as_action"):
        action: Action = source.as_action()
        return action
    if hasattr(source, "invoke") and hasattr(source, "ainvoke"):
        return Action(source, source.invoke, source.ainvoke, ("config",))
    if not callable(source):
        hint = " Call its compile() first." if hasattr(source, "compile") else ""
        raise InvalidGraphError(
            f"Expected a function, a compiled graph or a Runnable, not {type(source)}.{hint}"
        )
    needs = tuple(name for name in _open_parameters(source, skip) if name in accepts)
    if inspect.iscoroutinefunction(source) or (
        type(source) is not FunctionType and inspect.iscoroutinefunction(type(source).__call__)
    ):
        return Action(source, coroutine=source, needs=needs)
    return Action(source, sync=source, needs=needs, direct_call=None if needs else source)


def name_of(source: Any) -> str | None:
    name = getattr(source, "name", None) or getattr(source, "__name__", None)
    return name if isinstance(name, str) else None


def cannot_block(function: Any, fields: frozenset[str]) -> bool:
    """Whether a function plainly only inspects its argument, as most routers do.

    It may mention the state's `fields`, a few builtins and methods, `Send`, and constants.
    """
    if not isinstance(function, FunctionType):
        return False
    outside = _outside_values(function)
    return all(
        isinstance(value, str | int | float | None) or value is Send for value in outside.values()
    ) and all(
        name in outside or name in _HARMLESS_NAMES or name in fields
        for name in _names(function.__code__)
    )


def referenced(source: Any) -> Iterator[Any]:
    """The objects that a function's body names: its globals, its closure, and their attributes."""
    while isinstance(source, partial):
        yield from (*source.args, *source.keywords.values())
        source = source.func
    function = inspect.unwrap(getattr(source, "__func__", source))
    owner = getattr(source, "__self__", None)
    if not isinstance(function, FunctionType):
        function, owner = type(source).__call__, source
    if not isinstance(function, FunctionType):
        return
    names = list(_names(function.__code__))
    for value in (*_outside_values(function).values(), owner):
        yield value
        attributes = vars(value) if isinstance(value, ModuleType) else _instance_attributes(value)
        yield from (attributes[name] for name in names if name in attributes)


def _instance_attributes(value: Any) -> dict[str, Any]:
    try:
        attributes: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes


def _open_parameters(function: Callable[..., Any], skip: int) -> list[str]:
    if len(parameter_names(function)) <= skip:
        return []
    parameters = list(inspect.signature(function).parameters.values())
    bound = function.keywords if isinstance(function, partial) else {}
    return [
        parameter.name
        for parameter in parameters[skip:]
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in bound
        and not _is_users_own(parameter)
    ]


def _is_users_own(parameter: inspect.Parameter) -> bool:
    if parameter.default is parameter.empty or parameter.annotation is parameter.empty:
        return False
    typed = str(parameter.annotation)
    return _INJECTED_TYPES.get(parameter.name, "") not in typed and "Callable" not in typed


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _outside_values(function: FunctionType) -> dict[str, Any]:
    code, module_globals = function.__code__, function.__globals__
    values = {name: module_globals[name] for name in _names(code) if name in module_globals}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # Not assigned yet, so it could become anything.
            values[name] = cell
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return values | {f"default {index}": value for index, value in enumerate(defaults)}
