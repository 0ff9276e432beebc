"""A Pregel engine for stateful agent graphs."""

from importlib import import_module
from typing import TYPE_CHECKING

from stepwire.answers import is_invalid_resume
from stepwire.cache import BaseCache, InMemoryCache
from stepwire.channels import (
    AnyValue,
    BaseChannel,
    BinaryOperatorAggregate,
    DeltaChannel,
    EphemeralValue,
    LastValue,
    NamedBarrierValue,
    Topic,
    UntrackedValue,
)
from stepwire.checkpoints.memory import InMemorySaver
from stepwire.checkpoints.recent import RecentStates
from stepwire.checkpoints.saver import BaseCheckpointSaver, Record, Span
from stepwire.codec import register_type
from stepwire.constants import END, MISSING, START, Config, Durability, StreamMode
from stepwire.control import Command, Interrupt, Overwrite, RunControl, Send
from stepwire.current import get_config, get_runtime, get_store, get_stream_writer, interrupt
from stepwire.errors import (
    CheckpointNotFoundError,
    CodecError,
    EmptyChannelError,
    EmptyInputError,
    GraphChangedError,
    GraphRecursionError,
    InvalidGraphError,
    InvalidUpdateError,
    NodeCancelledError,
    NodeError,
    NodeTimeoutError,
    RecordedError,
    StepwireError,
    ThreadBusyError,
    UnknownInterruptError,
)
from stepwire.graph.builder import CompiledStateGraph, StateGraph
from stepwire.graph.calling import GraphOutput
from stepwire.graph.nodes import NodeBuilder
from stepwire.graph.pregel import Pregel
from stepwire.graph.schemas import IsLastStep, RemainingSteps
from stepwire.messages import (
    REMOVE_ALL_MESSAGES,
    MessagesState,
    add_messages,
    is_message,
    message_to_openai,
    message_to_wire,
)
from stepwire.plain_message import PlainMessage
from stepwire.policies import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy, omit_payload
from stepwire.pregel.driver import RunResult
from stepwire.pregel.edits import StateUpdate
from stepwire.pregel.listeners import Listener
from stepwire.pregel.loop import PregelLoop
from stepwire.pregel.runner import PregelRunner
from stepwire.pregel.snapshots import PregelTask, StateSnapshot
from stepwire.signals import GraphBubbleUp, GraphDrained, GraphInterrupt, ParentCommand
from stepwire.tracebacks import failed_node

if TYPE_CHECKING:
    from stepwire.functional import entrypoint, task
    from stepwire.runtime import ExecutionInfo, Runtime, ServerInfo, StreamWriter
    from stepwire.store import BaseStore, InMemoryStore, Item, SearchItem
    from stepwire.streams.tokens import stream_message
    from stepwire.streams.v3 import (
        AsyncGraphRunStream,
        BlockEvents,
        CheckpointsTransformer,
        CustomTransformer,
        DebugTransformer,
        GraphRunStream,
        ProtocolEvent,
        StreamChannel,
        StreamTransformer,
        TasksTransformer,
        ToolCallStream,
        ToolCallTransformer,
        UpdatesTransformer,
    )
    from stepwire.tools import (
        InjectedState,
        InjectedStore,
        InjectedToolCallId,
        ToolCallRequest,
        ToolInvocationError,
        ToolNode,
        ToolRuntime,
        tool_schema,
        tools_condition,
    )
    from stepwire.ui import (
        AnyUIMessage,
        RemoveUIMessage,
        UIMessage,
        delete_ui_message,
        push_ui_message,
        ui_message_reducer,
    )

MemorySaver = InMemorySaver

__all__ = [
    "END",
    "MISSING",
    "REMOVE_ALL_MESSAGES",
    "START",
    "AnyUIMessage",
    "AnyValue",
    "AsyncGraphRunStream",
    "BaseCache",
    "BaseChannel",
    "BaseCheckpointSaver",
    "BaseStore",
    "BinaryOperatorAggregate",
    "BlockEvents",
    "CachePolicy",
    "CheckpointNotFoundError",
    "CheckpointsTransformer",
    "CodecError",
    "Command",
    "CompiledStateGraph",
    "Config",
    "CustomTransformer",
    "DebugTransformer",
    "DeltaChannel",
    "Durability",
    "EmptyChannelError",
    "EmptyInputError",
    "EphemeralValue",
    "ExecutionInfo",
    "GraphBubbleUp",
    "GraphChangedError",
    "GraphDrained",
    "GraphInterrupt",
    "GraphOutput",
    "GraphRecursionError",
    "GraphRunStream",
    "InMemoryCache",
    "InMemorySaver",
    "InMemoryStore",
    "InjectedState",
    "InjectedStore",
    "InjectedToolCallId",
    "Interrupt",
    "InvalidGraphError",
    "InvalidUpdateError",
    "IsLastStep",
    "Item",
    "LastValue",
    "Listener",
    "MemorySaver",
    "MessagesState",
    "NamedBarrierValue",
    "NodeBuilder",
    "NodeCancelledError",
    "NodeError",
    "NodeTimeoutError",
    "Overwrite",
    "ParentCommand",
    "PlainMessage",
    "Pregel",
    "PregelLoop",
    "PregelRunner",
    "PregelTask",
    "ProtocolEvent",
    "RecentStates",
    "Record",
    "RecordedError",
    "RemainingSteps",
    "RemoveUIMessage",
    "RetryPolicy",
    "RunControl",
    "RunResult",
    "Runtime",
    "SearchItem",
    "Send",
    "ServerInfo",
    "Span",
    "StateGraph",
    "StateSnapshot",
    "StateUpdate",
    "StepwireError",
    "StreamChannel",
    "StreamMode",
    "StreamTransformer",
    "StreamWriter",
    "TasksTransformer",
    "ThreadBusyError",
    "TimeoutPolicy",
    "ToolCallRequest",
    "ToolCallStream",
    "ToolCallTransformer",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "Topic",
    "TracePolicy",
    "UIMessage",
    "UnknownInterruptError",
    "UntrackedValue",
    "UpdatesTransformer",
    "add_messages",
    "delete_ui_message",
    "entrypoint",
    "failed_node",
    "get_config",
    "get_runtime",
    "get_store",
    "get_stream_writer",
    "interrupt",
    "is_invalid_resume",
    "is_message",
    "message_to_openai",
    "message_to_wire",
    "omit_payload",
    "push_ui_message",
    "register_type",
    "stream_message",
    "task",
    "tool_schema",
    "tools_condition",
    "ui_message_reducer",
]

_LOADED_ON_USE = {
    "functional": "entrypoint task",
    "runtime": "ExecutionInfo Runtime ServerInfo StreamWriter",
    "store": "BaseStore InMemoryStore Item SearchItem",
    "streams.tokens": "stream_message",
    "streams.v3": "AsyncGraphRunStream BlockEvents CheckpointsTransformer CustomTransformer "
    "DebugTransformer GraphRunStream ProtocolEvent StreamChannel StreamTransformer "
    "TasksTransformer ToolCallStream ToolCallTransformer UpdatesTransformer",
    "tools": "InjectedState InjectedStore InjectedToolCallId ToolCallRequest ToolInvocationError "
    "ToolNode ToolRuntime tool_schema tools_condition",
    "ui": "AnyUIMessage RemoveUIMessage UIMessage delete_ui_message push_ui_message "
    "ui_message_reducer",
}
"""The names that a plain `StateGraph` does without, by module."""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _LOADED_ON_USE.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(f"stepwire.{module}"), name)
                return value
        raise AttributeError(f"module 'stepwire' has no attribute {name!r}")
