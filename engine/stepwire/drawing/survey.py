"""Finds the edges of a compiled graph that a run can take, without running any node."""

from __future__ import annotations

from collections.abc import Iterator

from stepwire.constants import END, START
from stepwire.drawing.model import Graph
from stepwire.spec.graph import GraphSpec
from stepwire.spec.outline import Edge, Node, Outline


def draw(graph: GraphSpec, xray: bool | int = False) -> Graph:
    """Return a graph's nodes and edges. `xray` opens subgraphs: all, or so many levels."""
    return _draw(graph, xray, ())


def _draw(graph: GraphSpec, xray: bool | int, around: tuple[GraphSpec, ...]) -> Graph:
    outline = graph.outline()
    drawing = Graph({node.id: node for node in _nodes(graph, outline)}, _edges(outline))
    for edge in drawing.edges:
        for end in (edge.source, edge.target):
            drawing.nodes.setdefault(end, Node(end, end, None, None))
    if xray:
        around = (*around, graph)
        for name, subgraph in graph.subgraphs():
            if subgraph.spec not in around:
                _open(drawing, name, _draw(subgraph.spec, xray is True or xray - 1, around))
    return drawing


def _nodes(graph: GraphSpec, outline: Outline) -> Iterator[Node]:
    pauses = ("before", graph.interrupt_before_nodes), ("after", graph.interrupt_after_nodes)
    for name, node in graph.nodes.items():
        metadata = dict(node.metadata)
        if name in outline.deferred:
            metadata["defer"] = True
        if when := [side for side, names in pauses if names != "*" and name in names]:
            metadata["__interrupt"] = ",".join(when)
        for shown in (node.handler, node):
            if shown is not None:
                runs = shown.actions[0].source if shown.actions else shown
                yield Node(
                    shown.name, shown.name, runs, metadata or None if shown is node else None
                )


def _edges(outline: Outline) -> list[Edge]:
    """Return one edge for each pair of nodes that a run can pass between, and the ways out."""
    taken, last_step = _walk(outline)
    edges = [taken[ends] for ends in sorted(taken)]
    dead_ends = {edge.target for edge in edges} - {edge.source for edge in edges} - {END}
    if dead_ends:
        return edges + [Edge(name, END) for name in sorted(dead_ends)]
    if len(last_step) == 1 and all(edge.target != END for edge in edges):
        edges.append(Edge(last_step.pop(), END, conditional=True))
    return edges


def _walk(outline: Outline) -> tuple[dict[tuple[str, str], Edge], set[str]]:
    """Step through a run that takes each conditional edge once, until it ends.

    Return the edge last taken between each pair of nodes, and the nodes of the last step.
    """
    taken: dict[tuple[str, str], Edge] = {}
    visited: set[str] = set()
    postponed: set[str] = set()
    arrived: list[set[str]] = [set() for _ in outline.joins]
    step = {START}
    # Each node is reached within this many steps. Past them, the run is in an endless loop.
    for _ in range(2 * (len(outline.edges) + len(outline.joins)) + 250):
        following = set()
        for name in step:
            edges = outline.edges.get(name, [])
            if name in visited:
                edges = [edge for edge in edges if not edge.conditional]
            visited.add(name)
            taken |= {edge[:2]: edge for edge in reversed(edges)}
            following |= {edge.target for edge in edges}
        for (sources, target), seen in zip(outline.joins, arrived, strict=True):
            seen.update(step.intersection(sources))
            if seen.issuperset(sources):
                seen.clear()
                taken |= {(source, target): Edge(source, target) for source in sources}
                following.add(target)
        postponed |= following & outline.deferred
        following -= {END, *outline.deferred}
        if not following:
            following, postponed = postponed, set()
        if not following:
            break
        step = following
    return taken, step


def _open(drawing: Graph, name: str, inner: Graph) -> None:
    """Put a subgraph's drawing in the place of its node, if it has one way in and one way out."""
    if len(inner.nodes) <= 1 or not inner.first_node() or not inner.last_node():
        return
    _trim(inner, START)
    _trim(inner, END)
    first, last = inner.first_node(), inner.last_node()
    if first is None or last is None:
        return
    del drawing.nodes[name]
    for node in inner.nodes.values():
        drawing.nodes[f"{name}:{node.id}"] = node._replace(id=f"{name}:{node.id}")
    drawing.edges = [
        edge._replace(
            source=f"{name}:{last.id}" if edge.source == name else edge.source,
            target=f"{name}:{first.id}" if edge.target == name else edge.target,
        )
        for edge in drawing.edges
    ] + [
        edge._replace(source=f"{name}:{edge.source}", target=f"{name}:{edge.target}")
        for edge in inner.edges
    ]


def _trim(inner: Graph, end: str) -> None:
    """Drop START or END from a subgraph's drawing if its one neighbour can stand in for it."""
    rest = Graph(
        {key: node for key, node in inner.nodes.items() if key != end},
        [edge for edge in inner.edges if end not in edge[:2]],
    )
    stand_in = rest.first_node() if end == START else rest.last_node()
    if stand_in is not None and len(rest.edges) == len(inner.edges) - 1:
        inner.nodes, inner.edges = rest.nodes, rest.edges
