"""`stream_events(version="v3")`: one run, read through several projections."""

from stepwire.streams.v3.blocks import BlockEvents
from stepwire.streams.v3.runs import AsyncGraphRunStream, GraphRunStream

__all__ = ["AsyncGraphRunStream", "BlockEvents", "GraphRunStream"]
