"""A graph's nodes and edges, for people and tools to look at."""

from stepwire.drawing.model import Graph
from stepwire.drawing.survey import draw
from stepwire.spec.outline import Edge, Node

__all__ = ["Edge", "Graph", "Node", "draw"]
