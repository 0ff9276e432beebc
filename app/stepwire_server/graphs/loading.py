"""Loads the graphs and the embedder that a config file names."""

from __future__ import annotations

import asyncio
import importlib.util
import os
import re
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stepwire_server.errors import StartupError
from stepwire_server.graphs.config_file import Project, apply_env, within
from stepwire_server.graphs.importing import Importer
from stepwire_server.graphs.served import ServedGraph
from stepwire_server.graphs.sources import INSTALL_EXTRA, from_source

EXAMPLES = ("briefing", "approval", "digest", "research", "chat")
_GRAPH_NAME = re.compile(r"\w[\w .-]{0,99}")
_PROVIDER = re.compile(r"[\w-]{2,}:")
"""Unlike a file or a package's module, a provider has no period in its name."""
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_PLUMBING = (
    f"{Path(__file__).parent}{os.sep}",
    "<frozen importlib",
    *(
        str(_STANDARD_LIBRARY / name)
        for name in ("importlib", "contextlib", "concurrent", "asyncio")
    ),
)
"""How the names of the files begin whose frames say nothing about a project's mistake."""


async def load_graphs(project: Project | None) -> dict[str, ServedGraph]:
    """The project's graphs, or without one the bundled examples."""
    if project is None:
        modules = {name: f"stepwire_server.examples.{name}" for name in EXAMPLES}
        return {
            name: await serve_graph(name, importlib.import_module(module).graph)
            for name, module in modules.items()
        }
    apply_env(project)
    importer = Importer(project.root, project.dependencies)
    graphs = {}
    for name, target in project.graphs.items():
        with _loading(f"the graph {name!r} from {target}"):
            # Off the event loop, since a module may call `asyncio.run` as it is imported.
            source = await asyncio.to_thread(_find, target, project.root, importer)
            graphs[name] = await serve_graph(name, source)
    return graphs


async def load_embedder(project: Project, target: str) -> Any:
    """A function or LangChain embeddings: the project's own, or those of `provider:model`."""
    with _loading(f'"store.index.embed" from {target}'):
        if _PROVIDER.match(target):
            return await asyncio.to_thread(_provided_embeddings, target)
        importer = Importer(project.root, project.dependencies)
        embed = await asyncio.to_thread(_find, target, project.root, importer)
        if isinstance(embed, type) or not (callable(embed) or hasattr(embed, "embed_documents")):
            raise StartupError(f"It must be a function or an embeddings object, not {embed!r}.")
        return embed


async def serve_graph(name: str, source: Any) -> ServedGraph:
    """`source` is a compiled graph, a builder, or a factory of one."""
    if not _GRAPH_NAME.fullmatch(name):
        raise StartupError(
            f"The graph name {name!r} must be letters, digits, '_', '-', '.' or ' '."
        )
    return await from_source(name, source)


def _provided_embeddings(target: str) -> Any:
    if not importlib.util.find_spec("langchain"):
        raise StartupError("Install langchain, and its package for that provider.")
    return importlib.import_module("langchain.embeddings").init_embeddings(target)


@contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        reason = error if isinstance(error, StartupError) else _describe(error)
        raise StartupError(f"Can't load {what}: {reason}") from error


def _find(target: str, root: Path, importer: Importer) -> Any:
    place, _, attribute = (part.strip() for part in target.rpartition(":"))
    if place.endswith((".js", ".mjs", ".ts", ".mts")):
        raise StartupError("Only graphs written in Python can be served.")
    is_file = place.endswith(".py")
    if not attribute.isidentifier() or not (
        is_file or all(map(str.isidentifier, place.split(".")))
    ):
        raise StartupError("Write it as ./file.py:attribute, or package.module:attribute.")
    module = (
        importer.import_file(within(root, place)) if is_file else importlib.import_module(place)
    )
    if not hasattr(module, attribute):
        raise StartupError(f"{place} has no attribute {attribute!r}.")
    return getattr(module, attribute)


def _describe(error: BaseException) -> str:
    """The error with the frames of the user's code that led to it."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_PLUMBING)
    ]
    lines = [*traceback.format_exception_only(error), *traceback.format_list(frames)]
    if isinstance(error, ModuleNotFoundError) and (error.name or "").split(".")[0] == "langgraph":
        lines.append(INSTALL_EXTRA)
    return "".join(lines).rstrip()
