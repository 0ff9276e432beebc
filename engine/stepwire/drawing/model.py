"""What `get_graph` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from stepwire.drawing.mermaid import Look, flowchart
from stepwire.drawing.pictures import ascii_art, for_notebook, png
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

    def draw_mermaid(self, *, with_styles: bool = True, **look: Unpack[Look]) -> str:
        """Return the text of a Mermaid flowchart, with a box around each opened subgraph."""
        return flowchart(self.nodes, self.edges, with_styles, look)

    def draw_mermaid_png(
        self,
        *,
        output_file_path: str | Path | None = None,
        background_color: str = "white",
        draw_method: Any = None,
        max_retries: int | None = None,
        retry_delay: float | None = None,
        padding: int | None = None,
        **look: Unpack[Look],
    ) -> bytes:
        """Return the flowchart as a PNG, and write it to `output_file_path` if there is one.

        It is drawn in this process. `draw_method`, the retries and `padding`, which programs pass
        for a web service or a browser, have no effect.
        """
        picture = png(self.draw_mermaid(**look), background_color)
        if output_file_path is not None:
            Path(output_file_path).write_bytes(picture)
        return picture

    def draw_ascii(self) -> str:
        """Return the flowchart as boxes and arrows for a terminal."""
        return ascii_art(self.draw_mermaid(with_styles=False))

    def print_ascii(self) -> None:
        print(self.draw_ascii())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return for_notebook(self.draw_mermaid())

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
