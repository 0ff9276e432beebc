"""What `get_graph` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from stepwire.drawing.mermaid import flowchart
from stepwire.spec.outline import Edge, Node


@dataclass
class Graph:
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    def first_node(self) -> Node | None:
        """Return the node that no edge leads to, if there is just one."""
        return self._only_node_outside({edge.target for edge in self.edges})

    def last_node(self) -> Node | None:
        """Return the node that no edge leaves, if there is just one."""
        return self._only_node_outside({edge.source for edge in self.edges})

    def draw_mermaid(self, *, with_styles: bool = True) -> str:
        """Return the text of a Mermaid flowchart, with a box around each opened subgraph."""
        return flowchart(self.nodes, self.edges, with_styles)

    def to_json(self) -> dict[str, list[dict[str, Any]]]:
        """Return the nodes and edges as dicts, without the keys that have nothing to say."""
        return {
            "nodes": [_node_json(node) for node in self.nodes.values()],
            "edges": [
                {key: value for key, value in edge._asdict().items() if value not in (None, False)}
                for edge in self.edges
            ],
        }

    def _only_node_outside(self, ids: set[str]) -> Node | None:
        found = [node for node in self.nodes.values() if node.id not in ids]
        return found[0] if len(found) == 1 else None


def _node_json(node: Node) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": node.id}
    if node.data is not None:
        entry |= {"type": "runnable", "data": {"id": ["stepwire", "Node"], "name": node.id}}
    if node.metadata is not None:
        entry["metadata"] = node.metadata
    return entry
