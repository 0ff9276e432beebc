"""`stream_events(version="v3")`: one run, read through several projections."""

from stepwire.streams.v3.blocks import BlockEvents
from stepwire.streams.v3.built_in import (
    CheckpointsTransformer,
    CustomTransformer,
    DebugTransformer,
    TasksTransformer,
    ToolCallStream,
    ToolCallTransformer,
    UpdatesTransformer,
)
from stepwire.streams.v3.runs import AsyncGraphRunStream, GraphRunStream
from stepwire.streams.v3.transformers import ProtocolEvent, StreamChannel, StreamTransformer

__all__ = [
    "AsyncGraphRunStream",
    "BlockEvents",
    "CheckpointsTransformer",
    "CustomTransformer",
    "DebugTransformer",
    "GraphRunStream",
    "ProtocolEvent",
    "StreamChannel",
    "StreamTransformer",
    "TasksTransformer",
    "ToolCallStream",
    "ToolCallTransformer",
    "UpdatesTransformer",
]
