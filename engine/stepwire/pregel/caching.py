"""The key under which a task's writes are cached: all that they are known to depend on."""

from __future__ import annotations

import weakref
from contextlib import suppress
from enum import Enum
from functools import partial
from inspect import unwrap
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import uuid4

from stepwire.cache import default_cache_key
from stepwire.checkpoints.ids import digest
from stepwire.policies import CachePolicy
from stepwire.pregel.context import RunContext
from stepwire.pregel.numbering import fingerprint
from stepwire.pregel.tasks import Task
from stepwire.spec.nodes import PregelNode

_NAMES_THE_RUN = ("thread_id", "run_id", "checkpoint_", "__")

_nodes: weakref.WeakKeyDictionary[PregelNode, str] = weakref.WeakKeyDictionary()
_objects: dict[int, str] = {}
"""By id, for as long as they live. A function that counts its own calls thus stays the same."""


def cache_key(task: Task, run: RunContext, policy: CachePolicy) -> bytes:
    """A `key_func` of the user's own is taken to cover the run's context and config too."""
    args, kwargs = task.arg if task.is_call else ((task.read(),), {})
    key = policy.key_func(*args, **kwargs)
    settings = _settings(run) if unwrap(policy.key_func) is default_cache_key else None
    return ascii((run.resources.cache_scope, _node_identity(task, run), settings, key)).encode()


def _settings(run: RunContext) -> str:
    given = run.config["configurable"].items()
    chosen = {key: value for key, value in given if not str(key).startswith(_NAMES_THE_RUN)}
    return fingerprint((run.resources.context, chosen))


def _node_identity(task: Task, run: RunContext) -> str:
    """Graphs that share a cache may use one name for other code, or lead it to other nodes."""
    node = task.node
    if node not in _nodes:
        actions = (*node.actions, *(router.action for router in node.routers))
        parts: list[Any] = [_identity(action.source) for action in actions]
        if not task.is_call:
            outline = run.graph.outline()
            parts += sorted(map(ascii, outline.edges[node.name]))
            parts += [join for join in outline.joins if node.name in join[0]]
        _nodes[node] = digest(ascii(parts))
    return _nodes[node]


def _identity(value: Any) -> str:
    """Code and constants are the same in any process. Any other object equals only itself."""
    if isinstance(value, str | bytes | int | float | Enum | ModuleType | None):
        return ascii(value)
    if isinstance(value, tuple | frozenset):
        parts = map(_identity, value)
        return ascii(list(parts) if isinstance(value, tuple) else sorted(parts))
    if isinstance(value, CodeType):
        return _identity((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, MethodType):
        return _identity((value.__func__, value.__self__))
    if id(value) in _objects:
        return _objects[id(value)]
    try:
        weakref.finalize(value, _objects.pop, id(value), None)
    except TypeError:  # Such as a list. Its id could come to stand for another.
        return uuid4().hex
    _objects[id(value)] = uuid4().hex  # First, since a function may hold itself.
    if isinstance(value, FunctionType | partial):
        _objects[id(value)] = digest(_identity(_parts(value)))
    return _objects[id(value)]


def _parts(function: FunctionType | partial[Any]) -> tuple[Any, ...]:
    if isinstance(function, partial):
        return function.func, function.args, *function.keywords.items()
    captured = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Not assigned yet.
            captured.append(cell.cell_contents)
    return function.__module__, function.__qualname__, function.__code__, *captured
