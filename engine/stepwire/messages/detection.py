"""Tells whether a graph's own code uses LangChain, whatever else the process has imported.

Invariants:
- Only imports that have run at the top of a module count: none in a function, and none under
  `TYPE_CHECKING`. So code that counts has loaded LangChain itself, with or without neighbours.
- The project's modules are followed through their imports, to any depth. An installed library is
  judged by the one module that is used, unless the graph's code is part of that library.
- A package doesn't count for the submodules that others have imported.

Say `chat.py` imports `helpers.py`, which imports `langchain_openai`, and `echo.py` imports only
Stepwire. A node of `chat.py` leads to `helpers`, and from there to LangChain. One of `echo.py`
leads nowhere, even if `chat.py` was loaded first.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.util import resolve_name
from itertools import takewhile
from pathlib import Path, PurePath
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

Namespace: TypeAlias = Mapping[str, Any]
"""A module's globals. Code in a notebook, or given to `exec`, has these and no importable name."""

_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_STANDARD_LIBRARY = str(PurePath(ast.__file__).parent)
_NEUTRAL_PACKAGES = sys.stdlib_module_names | {"stepwire"}


class _Scan(NamedTuple):
    namespace: Namespace
    size: int
    """A module that is still being executed gains names, and is then scanned again."""
    modules: frozenset[str]


_SCANS: dict[tuple[str, bool], _Scan] = {}


def defined_with_langchain(values: Iterable[Any]) -> bool:
    """Whether any of these functions, classes or objects comes from code that uses LangChain."""
    if "langchain_core" not in sys.modules:
        return False
    homes = {id(home): home for value in values for home in _homes(value)}
    return _reaches_langchain(homes.values())


def called_with_langchain() -> bool:
    """Whether the code that is calling the engine uses LangChain.

    That is the nearest caller in the project, and the libraries that act for it. A caller further
    out may assemble many graphs, so it counts only if it names LangChain itself.
    """
    if "langchain_core" not in sys.modules:
        return False
    callers = list(_callers(sys._getframe()))
    nearest = next((caller for caller in callers if not _is_installed(caller)), None)
    named = (name for caller in callers for name in (_name(caller), *_used(caller, deep=False)))
    return any(map(_is_langchain, named)) or _reaches_langchain(
        [nearest] if nearest else callers[:1]
    )


def _callers(frame: FrameType | None) -> Iterator[Namespace]:
    """From the engine outwards, as far as a module's body, an event loop or a thread's start."""
    while frame and _is_neutral(_name(frame.f_globals)):
        frame = frame.f_back
    while frame and not _is_neutral(_name(frame.f_globals)):
        yield frame.f_globals
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back


def _reaches_langchain(roots: Iterable[Namespace]) -> bool:
    pending = [root for root in roots if not _is_neutral(_name(root))]
    seen = set(map(_name, pending))
    if any(map(_is_langchain, seen)):
        return True
    own_packages = set(map(_package, seen))
    while pending:
        namespace = pending.pop()
        is_own = _package(_name(namespace)) in own_packages or not _is_installed(namespace)
        used = _used(namespace, deep=is_own) - seen
        if any(map(_is_langchain, used)):
            return True
        if is_own:
            seen |= used
            pending += filter(None, map(_namespace, used))
    return False


def _used(namespace: Namespace, *, deep: bool) -> frozenset[str]:
    """The modules that a module's values come from, and if `deep` those that its source imports."""
    key = (_name(namespace), deep)
    scan = _SCANS.get(key)
    if scan is None or scan.namespace is not namespace or scan.size != len(namespace):
        names = {*_origins(namespace), *(_imports(namespace) if deep else ())}
        modules = frozenset(name for name in names if not _is_neutral(name))
        scan = _SCANS[key] = _Scan(namespace, len(namespace), modules)
    return scan.modules


def _origins(namespace: Namespace) -> Iterator[str]:
    # Values are told by `type`, since `isinstance` would wake a lazy proxy.
    for key, value in list(namespace.items()):
        if key.startswith("__"):
            continue
        if not issubclass(type(value), ModuleType):
            yield from map(_name, _homes(value))
        elif (name := _name(_globals_of(value))) != f"{_name(namespace)}.{key}":
            yield name


def _imports(namespace: Namespace) -> Iterator[str]:
    """What values can't tell: `from settings import MODEL` may bind a mere string."""
    for statement in _import_statements(namespace.get("__file__") or ""):
        for alias in statement.names:
            if alias.name != "*" and (alias.asname or _package(alias.name)) not in namespace:
                continue
            if isinstance(statement, ast.Import):
                yield alias.name
            elif not statement.level or namespace.get("__package__"):
                written = "." * statement.level + (statement.module or "")
                module = resolve_name(written, namespace.get("__package__"))
                yield member if (member := f"{module}.{alias.name}") in sys.modules else module


@cache
def _import_statements(path: str) -> list[ast.Import | ast.ImportFrom]:
    """Those that a file always runs. A conditional one shows in the values that it has bound."""
    try:
        body = ast.parse(Path(path).read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return []
    return [statement for statement in body if isinstance(statement, ast.Import | ast.ImportFrom)]


def _homes(value: Any) -> Iterator[Namespace]:
    """Where a function is defined, or else the value's class and each of its bases."""
    if type(value) is FunctionType:
        yield value.__globals__
        modules = [value.__module__]  # That of the function which it wraps, if any.
    else:
        cls = value if issubclass(type(value), type) else type(value)
        # Some of the engine's classes gain a base from LangChain once anyone has imported it.
        bases = (str(base.__module__) for base in cls.__mro__)
        modules = list(takewhile(lambda module: _package(module) != "stepwire", bases))
    yield from filter(None, map(_namespace, modules))


def _namespace(name: str) -> Namespace | None:
    module = sys.modules.get(name)
    return _globals_of(module) if issubclass(type(module), ModuleType) else None


def _globals_of(module: Any) -> Namespace:
    """`vars` would make a lazy module load."""
    namespace: Namespace = object.__getattribute__(module, "__dict__")
    return namespace


def _name(namespace: Namespace) -> str:
    return namespace.get("__name__") or ""


def _package(name: str) -> str:
    return name.partition(".")[0]


def _is_langchain(name: str) -> bool:
    """A project's own `langchain_notes.py` is judged by its imports, like any other module."""
    package = _package(name)
    return package in ("langchain_core", "langchain", "langgraph") or (
        package.startswith("langchain_") and _is_installed(_namespace(package) or {})
    )


def _is_neutral(name: str) -> bool:
    """Whether it is the engine's or Python's. A project's own `code.py` or `queue.py` is not."""
    package = _package(name)
    if package not in _NEUTRAL_PACKAGES:
        return False
    file = (_namespace(package) or {}).get("__file__")
    return package == "stepwire" or not file or file.startswith(_STANDARD_LIBRARY)


def _is_installed(namespace: Namespace) -> bool:
    return _is_library_file(namespace.get("__file__") or "")


@cache
def _is_library_file(path: str) -> bool:
    return not _LIBRARY_FOLDERS.isdisjoint(PurePath(path).parts)
