"""LangGraph's public names in one namespace, so that a program can run on either engine."""

from functools import cache
from importlib import import_module
from types import SimpleNamespace

import pytest

_MODULES = (
    "cache.memory channels checkpoint.memory checkpoint.serde.jsonplus config errors func graph "
    "graph.message graph.state managed prebuilt pregel runtime store.base store.memory stream "
    "types"
)


@cache
def langgraph():
    pytest.importorskip("langgraph")
    names = {}
    for module in _MODULES.split():
        names |= vars(import_module(f"langgraph.{module}"))
    return SimpleNamespace(**{name: value for name, value in names.items() if name[0] != "_"})
