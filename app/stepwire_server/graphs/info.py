"""What the server knows of a graph without importing it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from stepwire_server.errors import Invalid

G = TypeVar("G")

CHECKPOINT_KEYS = ("checkpoint_ns", "checkpoint_id", "checkpoint_map")
"""The keys of `configurable` that name a checkpoint within its thread."""
SUPPLIED_KEY = re.compile(r"(thread|run|graph|assistant)_id$|checkpoint_|langgraph_auth|__")
"""How the keys of `configurable` begin that only the server may set."""


class ContextKeys(NamedTuple):
    """The keys of a graph's context schema."""

    accepted: frozenset[str] | None
    """None if any will do."""
    have_defaults: bool

    def fitted(self, given: Mapping[str, Any]) -> dict[str, Any] | None:
        """The context that LangGraph's server makes of these values, as its projects expect.

        It has only the schema's keys. An empty one is kept if it stands for the schema's defaults.
        """
        keys = self.accepted
        fitted = {key: value for key, value in given.items() if keys is None or key in keys}
        return fitted if fitted or self.have_defaults else None


@dataclass(frozen=True, eq=False)
class GraphInfo:
    """Each loading of a graph gives a new one, so it can key a cache of what follows from it."""

    name: str
    node_names: frozenset[str]
    input_keys: frozenset[str] | None
    """None if its input is not an object with keys."""
    context_keys: ContextKeys


def find_graph(graphs: Mapping[str, G], name: str) -> G:
    if name not in graphs:
        raise Invalid(
            "unknown_graph", f"There is no graph {name!r}. The graphs are {list(graphs)}."
        )
    return graphs[name]
