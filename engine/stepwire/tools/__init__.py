"""Runs the tool calls that a model asks for."""

from stepwire.tools.injection import InjectedState, InjectedStore, InjectedToolCallId, ToolRuntime
from stepwire.tools.node import ToolCallRequest, ToolNode, tools_condition
from stepwire.tools.tool import ToolInvocationError, tool_schema

__all__ = [
    "InjectedState",
    "InjectedStore",
    "InjectedToolCallId",
    "ToolCallRequest",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "tool_schema",
    "tools_condition",
]
