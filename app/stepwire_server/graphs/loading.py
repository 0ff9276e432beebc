"""Finds the graphs that a config file names."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import logging
import re
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from stepwire import Pregel, StateGraph
from stepwire_server.errors import StartupError
from stepwire_server.graphs.native import NativeGraph
from stepwire_server.graphs.served import ServedGraph

log = logging.getLogger(__name__)

DEFAULT_CONFIG = Path("stepwire.json")
EXAMPLES = {
    name: f"stepwire_server.examples.{name}:graph"
    for name in ("briefing", "approval", "digest", "research", "chat")
}
_GRAPH_NAME = re.compile(r"\w[\w .-]{0,99}")


async def load_graphs(config: Path | None) -> dict[str, ServedGraph]:
    """The graphs of the given file, or of `stepwire.json`, or else the bundled examples."""
    if config is None and not DEFAULT_CONFIG.exists():
        log.info("There is no %s here, so the bundled examples are served.", DEFAULT_CONFIG)
        return {name: await _load(name, target, Path.cwd()) for name, target in EXAMPLES.items()}
    config = (config or DEFAULT_CONFIG).resolve()
    targets = _targets(config)
    sys.path.insert(0, str(config.parent))
    return {name: await _load(name, target, config.parent) for name, target in targets.items()}


async def serve_graph(name: str, source: Any) -> ServedGraph:
    """`source` is a compiled graph, a builder, or a function that returns one."""
    if not _GRAPH_NAME.fullmatch(name):
        raise StartupError(
            f"The graph name {name!r} must be letters, digits, '_', '-', '.' or ' '."
        )
    if inspect.isroutine(source):
        source = source()
        source = await source if inspect.isawaitable(source) else source
    if isinstance(source, StateGraph):
        source = source.compile()
    if not isinstance(source, Pregel):
        raise StartupError(
            f"It is a {type(source).__module__}.{type(source).__name__}, not a Stepwire graph, a "
            "StateGraph or a function that returns one."
        )
    return NativeGraph(name, source)


def _targets(config: Path) -> Mapping[str, str]:
    try:
        content = json.loads(config.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise StartupError(f"Can't read the config file {config}: {error.strerror}.") from None
    except ValueError as error:
        raise StartupError(f"The config file {config} is not valid JSON: {error}.") from None
    graphs = content.get("graphs") if isinstance(content, dict) else None
    if (
        not graphs
        or not isinstance(graphs, dict)
        or not all(type(t) is str for t in graphs.values())
    ):
        raise StartupError(
            f"The config file {config} must list graphs, as in "
            '{"graphs": {"name": "./file.py:graph"}}.'
        )
    if unknown := content.keys() - {"graphs", "$schema"}:
        raise StartupError(
            f"The config file {config} has keys that mean nothing: {sorted(unknown)}."
        )
    return graphs


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if repeated := {key for key in keys if keys.count(key) > 1}:
        raise ValueError(f"the key {min(repeated)!r} appears twice")
    return dict(pairs)


async def _load(name: str, target: str, root: Path) -> ServedGraph:
    place, _, attribute = (part.strip() for part in target.rpartition(":"))
    try:
        if not place or not attribute.isidentifier():
            raise StartupError("Write it as ./file.py:attribute, or package.module:attribute.")
        is_file = place.endswith(".py")
        module = _import_file(root, place) if is_file else importlib.import_module(place)
        if not hasattr(module, attribute):
            raise StartupError(f"{place} has no attribute {attribute!r}.")
        return await serve_graph(name, getattr(module, attribute))
    except Exception as error:
        reason = error if isinstance(error, StartupError) else _describe(error)
        raise StartupError(f"Can't load the graph {name!r} from {target}: {reason}") from error


def _import_file(root: Path, place: str) -> ModuleType:
    """Import under the name that the project's own imports use. Stored classes go by that name."""
    path = (root / place.replace("\\", "/")).resolve()
    if not path.is_file():
        raise StartupError(f"There is no file {path}.")
    top = path.parent
    while (top / "__init__.py").exists() and top != root:
        top = top.parent
    parts = path.relative_to(top).with_suffix("").parts
    parts = parts[:-1] if parts[-1] == "__init__" and len(parts) > 1 else parts
    if str(top) not in sys.path:
        sys.path.insert(1, str(top))
    if _resolves_to(parts[0], top):
        return importlib.import_module(".".join(parts))
    # The name is taken, by another graph's file or by a library.
    name = re.sub(r"\W", "_", f"stepwire_graph_{place.removesuffix('.py')}")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _resolves_to(name: str, folder: Path) -> bool:
    spec = importlib.util.find_spec(name) if "." not in name else None
    expected = (folder / f"{name}.py", folder / name / "__init__.py")
    return spec is not None and spec.origin is not None and Path(spec.origin).resolve() in expected


def _describe(error: Exception) -> str:
    """The error with the frames of the user's code that led to it."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename != __file__ and "importlib" not in frame.filename
    ]
    return "".join(
        [*traceback.format_exception_only(error), *traceback.format_list(frames)]
    ).rstrip()
