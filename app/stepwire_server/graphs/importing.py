"""Imports a project's files under the names that its own imports use.

Stored values name their classes by module. So a file's name depends only on its place in the
project: not on where the project is, nor on the other graphs or their order.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from stepwire_server.errors import StartupError


class Importer:
    def __init__(self, root: Path, dependencies: Sequence[Path] = ()) -> None:
        self._root = root
        folders = dict.fromkeys(
            path for folder in (root, *dependencies) for path in _search_paths(root, folder)
        )
        self._declared = list(folders)
        self._implied: list[Path] = []
        sys.path[:0] = map(str, folders)

    def import_file(self, path: Path) -> ModuleType:
        if not path.is_file():
            raise StartupError(f"There is no file {path}.")
        top = self._top_of(path)
        parts = path.relative_to(top).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        self._imply(top, first=True)
        if not _is_package(path.parent):
            self._imply(path.parent, first=False)  # It may import its neighbours, as a script does.
        if not parts or any("." in part for part in parts):
            return _execute(self._private_name(path), path)
        # In a project that is itself a package, relative imports reach its root.
        if not _is_package(top) and self._owns(top, parts[0]):
            return import_module(".".join(parts))
        package = self._private_name(top)
        _declare_package(package, top)
        return import_module(".".join([package, *parts]))

    def _top_of(self, path: Path) -> Path:
        """The folder from which the file's dotted name starts."""
        top = path.parent
        if _is_package(top):
            while _is_package(top) and top != self._root:
                top = top.parent
            return top
        return next((folder for folder in path.parents if folder in self._declared), top)

    def _owns(self, top: Path, name: str) -> bool:
        """Whether the name stands for what is in that folder, and not for a library."""
        places = _places_of(name)
        if top in places:
            return True
        rival = next((place for place in places if place in self._declared + self._implied), None)
        if rival and _is_package(top / name):
            raise _clash(name, top, rival)
        return False

    def _imply(self, folder: Path, *, first: bool) -> None:
        """Search a folder that the config didn't name. Unless `first`, libraries go before it."""
        if folder in self._declared or folder in self._implied:
            return
        for name in (entry.name.removesuffix(".py") for entry in folder.iterdir()):
            rivals = _places_of(name) if name in sys.modules else ()
            if rival := next((place for place in rivals if place in self._implied), None):
                raise _clash(name, folder, rival)
        self._implied.append(folder)
        sys.path.insert(len(self._declared) if first else self._after_libraries(), str(folder))

    def _after_libraries(self) -> int:
        ours = set(map(str, self._implied))
        return max(index for index, entry in enumerate(sys.path) if entry not in ours) + 1

    def _private_name(self, path: Path) -> str:
        relative = Path(os.path.relpath(path, self._root)).as_posix()
        escaped = re.sub(r"[\W_]", lambda match: f"_{ord(match[0]):x}_", relative)
        return "stepwire_project" if path == self._root else f"stepwire_project_{escaped}"


def _search_paths(root: Path, folder: Path) -> list[Path]:
    """A dependency is a package, or a project whose code is at its top or under `src`."""
    if folder != root and _is_package(folder):
        return [folder.parent]
    return [folder, folder / "src"] if (folder / "src").is_dir() else [folder]


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


def _places_of(name: str) -> list[Path]:
    """The folders in which a top-level name is, or would be, found."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    if spec is None:
        return []
    return [Path(place).parent for place in spec.submodule_search_locations or [spec.origin or ""]]


def _clash(name: str, one: Path, other: Path) -> StartupError:
    return StartupError(
        f"Both {one} and {other} have a module {name!r}, and Python can import only one by that "
        "name. Rename one, or make both folders packages and use relative imports."
    )


def _declare_package(name: str, folder: Path) -> None:
    if getattr(sys.modules.get(name), "__path__", None) == [str(folder)]:
        return
    for stale in [module for module in sys.modules if module.partition(".")[0] == name]:
        del sys.modules[stale]  # Another project's, in a process that serves several in turn.
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[name] = module_from_spec(spec)


def _execute(name: str, path: Path) -> ModuleType:
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
