"""Reads a project's `stepwire.json` or `langgraph.json`. They are one format."""

from __future__ import annotations

import json
import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepwire_server.errors import StartupError
from stepwire_server.graphs.env_file import read_env_file
from stepwire_server.graphs.memory_config import MemoryConfig, read_memory_config

log = logging.getLogger(__name__)

CONFIG_NAMES = ("stepwire.json", "langgraph.json")

_SUPPORTED = frozenset({"$schema", "graphs", "env", "dependencies"})
_SUPPORTED_INNER = frozenset({"store.index", "store.ttl", "checkpointer.ttl"})
_SECTIONS = ("http", "store", "checkpointer")
_PROTECTIONS = {
    "auth": "Use STEPWIRE_API_KEYS or the JWT settings",
    "encryption": "Set STEPWIRE_ENCRYPTION_KEY instead",
    "http.app": "Its routes and middleware would not run, so put them in front of the server",
}
_ALWAYS_OFF = frozenset(f"http.disable_{feature}" for feature in ("a2a", "mcp", "ui", "webhooks"))


@dataclass(frozen=True)
class Project:
    root: Path
    graphs: Mapping[str, str]
    """By name, each as `file:attribute` or `module:attribute`."""
    dependencies: list[Path]
    """The local ones. Installing the others is left to the user."""
    env: Mapping[str, str]
    memory: MemoryConfig


def find_config(given: Path | None) -> Path | None:
    return given or next(filter(Path.exists, map(Path, CONFIG_NAMES)), None)


def find_project(given: Path | None) -> Project | None:
    """That of the given file, or of the one in this folder. None stands for the examples."""
    if config := find_config(given):
        return read_project(config)
    log.info("There is no %s or %s here, so the bundled examples are served.", *CONFIG_NAMES)
    return None


def apply_env(project: Project | None) -> None:
    """Variables that are already set win."""
    for variable, value in project.env.items() if project else ():
        os.environ.setdefault(variable, value)


def read_project(config: Path) -> Project:
    config = config.resolve()
    try:
        content = json.loads(config.read_bytes(), object_pairs_hook=without_repeats)
    except OSError as error:
        raise StartupError(f"Can't read the config file {config}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise StartupError(f"The config file {config} is not UTF-8. Save it as that.") from None
    except (ValueError, RecursionError) as error:
        raise StartupError(f"The config file {config} is not valid JSON: {error}.") from None
    try:
        graphs = _graphs(content.get("graphs") if isinstance(content, dict) else None)
        ignored = _ignored_keys(content)
        project = Project(
            config.parent,
            graphs,
            _dependencies(content.get("dependencies") or [], config.parent),
            _env(content.get("env") or {}, config.parent),
            read_memory_config(content),
        )
    except StartupError as error:
        raise StartupError(f"In the config file {config}: {error}") from None
    if ignored:
        log.warning("These keys of %s are not supported, and have no effect: %s", config, ignored)
    return project


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {repeated[0]!r} appears twice")
    return dict(pairs)


def _graphs(given: Any) -> dict[str, str]:
    example = '{"graphs": {"name": "./file.py:graph"}}'
    if not given or not isinstance(given, dict):
        raise StartupError(f"It must list graphs, as in {example}.")
    graphs = {}
    for name, entry in given.items():
        target = entry.get("path") if isinstance(entry, dict) else entry
        if not isinstance(target, str):
            raise StartupError(f"The graph {name!r} needs a path, as in {example}.")
        graphs[unicodedata.normalize("NFC", name)] = target
    return graphs


def _ignored_keys(content: dict[str, Any]) -> list[str]:
    """Serving without a key that protects something would expose it, so that stops the start."""
    given = {key: value for key, value in content.items() if key not in _SUPPORTED}
    for section in _SECTIONS:
        if isinstance(given.get(section), dict):
            inner = {f"{section}.{key}": value for key, value in given.pop(section).items()}
            given |= {key: value for key, value in inner.items() if key not in _SUPPORTED_INNER}
    keys = [key for key, value in given.items() if value and key not in _ALWAYS_OFF]
    for key in keys:
        advice = _PROTECTIONS.get(key.strip().lower())
        if key.startswith("http.disable_"):
            advice = "Those routes would be open, so block them in a proxy"
        if advice:
            raise StartupError(
                f"{key!r} protects something, and is not supported. {advice}, then remove the key."
            )
    return keys


def _dependencies(given: Any, root: Path) -> list[Path]:
    if not isinstance(given, list) or not all(isinstance(item, str) for item in given):
        raise StartupError('"dependencies" must be a list of strings, as in ["."].')
    local = [item.strip() for item in given if item.strip().startswith((".", "/"))]
    paths = [within(root, item) for item in local]
    for item, path in zip(local, paths, strict=True):
        if not path.exists():
            raise StartupError(f"The dependency {item!r} is missing: there is no {path}.")
    return [path for path in paths if path.is_dir()]


def _env(given: Any, root: Path) -> dict[str, str]:
    if isinstance(given, str):
        path = within(root, given.strip())
        if not path.is_file():
            # It is usually kept out of images, where the environment stands in for it.
            log.warning("There is no env file %s, so the graphs see only the environment.", path)
        given = read_env_file(path)
    if not isinstance(given, dict):
        raise StartupError('"env" must be the path of a file, or an object of variables.')
    env = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in given.items()
        if value is not None
    }
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise StartupError(f'"env" has the variable {name!r}, which can\'t be set.')
        if name.upper().startswith("STEPWIRE_") and name not in os.environ:
            raise StartupError(
                f'"env" sets {name}, but the server has read its settings by then. Set it in the '
                "server's own environment."
            )
    if env.get("LANGGRAPH_AES_KEY"):
        raise StartupError(
            '"env" sets LANGGRAPH_AES_KEY, which is not used here. '
            f"{_PROTECTIONS['encryption']}, then remove the variable."
        )
    return env


def within(root: Path, written: str) -> Path:
    """A path as a config file has it, written on any system."""
    return Path(os.path.normpath(root / written.replace("\\", "/")))
