"""A graph's nodes and edges, for people and tools to look at."""

from stepwire.drawing.model import Edge, Graph, Node
from stepwire.drawing.survey import draw

__all__ = ["Edge", "Graph", "Node", "draw"]
