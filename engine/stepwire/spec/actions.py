"""A user's callable, with its calling convention worked out once."""

from __future__ import annotations

import dis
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

_HARMLESS_BUILTINS = frozenset(
    {"abs", "all", "any", "bool", "dict", "enumerate", "float", "getattr", "hasattr", "int"}
    | {"isinstance", "len", "list", "max", "min", "range", "set", "sorted", "str", "sum"}
    | {"tuple", "zip"}
)
_HARMLESS_METHODS = frozenset(
    {"endswith", "get", "items", "keys", "lower", "startswith", "strip", "values"}
)
_MESSAGE_FIELDS = frozenset({"content", "tool_calls"})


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
    if hasattr(type(source), "as_action"):
        action: Action = source.as_action()
        return action
    # A callable may make up any attribute, as a mock does, so only its class is believed.
    declaring = source.__class__ if callable(source) else source
    if hasattr(declaring, "invoke") and hasattr(declaring, "ainvoke"):
        return Action(source, source.invoke, source.ainvoke, ("config",))
    if not callable(source):
        hint = " Call its compile() first." if hasattr(source, "compile") else ""
        raise InvalidGraphError(
            f"Expected a function, a compiled graph or a Runnable, not {type(source)}.{hint}"
        )
    needs = tuple(name for name in _open_parameters(_inspectable(source), skip) if name in accepts)
    if is_kind(source, inspect.iscoroutinefunction):
        return Action(source, coroutine=source, needs=needs)
    return Action(source, sync=source, needs=needs, direct_call=None if needs else source)


def is_kind(source: Any, test: Callable[[Any], bool]) -> bool:
    """Whether a test such as `iscoroutinefunction` holds for a function or a callable object."""
    if type(source) is FunctionType:
        return test(source)
    return test(_inspectable(source)) or test(type(source).__call__)


def name_of(source: Any) -> str | None:
    if _makes_up_attributes(source):
        name = _instance_attributes(source).get("name", getattr(type(source), "name", None))
        return name if isinstance(name, str) else None
    names = (getattr(source, attribute, None) for attribute in ("name", "__name__"))
    return next((name for name in names if isinstance(name, str) and name), None)


def cannot_block(action: Action, fields: frozenset[str]) -> bool:
    """Whether a function plainly only inspects its argument, as most routers do.

    It may read the state's `fields` and constants, and call `Send` and a few builtins and methods
    of dicts and strings. It is handed nothing else, such as a store, whose `get` could block.
    """
    if action.needs or not isinstance(action.source, FunctionType):
        return False
    outside = _outside_values(action.source)
    # None is no constant: a global that is None now may be a client by the time of the call.
    if not all(isinstance(value, str | int | float) or value is Send for value in outside.values()):
        return False
    names, fields = _HARMLESS_BUILTINS.union(outside), fields | _MESSAGE_FIELDS
    return all(
        _is_harmless(instruction, names, fields)
        for code in _code_objects(action.source.__code__)
        for instruction in dis.get_instructions(code)
    )


def _is_harmless(step: dis.Instruction, names: frozenset[str], fields: frozenset[str]) -> bool:
    if step.opname == "LOAD_GLOBAL":
        return step.argval in names
    if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        # From Python 3.12, an attribute that is about to be called is shown as "NULL|self + name".
        is_called = step.opname == "LOAD_METHOD" or step.argrepr != step.argval
        return step.argval in (_HARMLESS_METHODS if is_called else fields)
    # PUSH_NULL prepares the call of a computed value, as in `state["check"]()`.
    return step.opname != "PUSH_NULL" and step.opcode not in dis.hasname


def referenced(source: Any) -> Iterator[Any]:
    """The objects that a function's body names: its globals, its closure, and their attributes."""
    while isinstance(source, partial):
        yield from (*source.args, *source.keywords.values())
        source = source.func
    source = _inspectable(source)
    function = inspect.unwrap(getattr(source, "__func__", source))
    owner = getattr(source, "__self__", None)
    if not isinstance(function, FunctionType):
        function, owner = type(source).__call__, source
    if not isinstance(function, FunctionType):
        return
    names = list(names_in(function.__code__))
    for value in (*_outside_values(function).values(), owner):
        yield value
        attributes = vars(value) if isinstance(value, ModuleType) else _instance_attributes(value)
        yield from (attributes[name] for name in names if name in attributes)


def _inspectable(source: Any) -> Any:
    """What to show to `inspect`, which would believe a made-up `__wrapped__` or `__signature__`."""
    return source.__call__ if callable(source) and _makes_up_attributes(source) else source


def _makes_up_attributes(source: Any) -> bool:
    if type(source) is FunctionType:
        return False
    try:
        return hasattr(source, "__no_such_attribute__")
    except LookupError:  # Its `__getattr__` reads a dict.
        return True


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


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a function names, in its inner functions too."""
    return (name for part in _code_objects(code) for name in part.co_names)


def _outside_values(function: FunctionType) -> dict[str, Any]:
    code, module_globals = function.__code__, function.__globals__
    values = {name: module_globals[name] for name in names_in(code) if name in module_globals}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # Not assigned yet, so it could become anything.
            values[name] = cell
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return values | {f"default {index}": value for index, value in enumerate(defaults)}
