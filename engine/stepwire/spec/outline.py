"""The nodes and edges that a graph declares, for whoever looks at it without running it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Node(NamedTuple):
    id: str
    """Its name, after those of the opened subgraphs that it is in: `outer:inner:name`."""
    name: str
    data: Any
    """The function or graph that it runs, if any."""
    metadata: dict[str, Any] | None


class Edge(NamedTuple):
    source: str
    target: str
    data: str | None = None
    """Its label."""
    conditional: bool = False


@dataclass
class Outline:
    edges: dict[str, list[Edge]] = field(default_factory=lambda: defaultdict(list))
    """By source."""
    joins: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    deferred: set[str] = field(default_factory=set)

    def add(self, source: str, target: str, label: Any = None, conditional: bool = False) -> None:
        text = None if label is None or label == target else str(label)
        self.edges[source].append(Edge(source, target, text, conditional))
