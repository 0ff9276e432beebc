"""Tells a message, given as LangChain's object, as a dict, as a pair or as text."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

CHUNK = "AIMessageChunk"
"""The type of a piece of a model's reply."""

ROLES = ("user", "assistant", "system", "developer", "tool", "function", "human", "ai", "remove")


def is_message(value: Any) -> bool:
    """Tell a LangChain message, or a dict with content and the role or type of a message."""
    if isinstance(value, dict):
        role = "content" in value and value.get("role", value.get("type"))
        return isinstance(role, str) and role in ROLES
    return is_langchain_message(value)


def is_langchain_message(value: Any) -> bool:
    base = getattr(sys.modules.get("langchain_core.messages.base"), "BaseMessage", None)
    return base in type(value).__mro__


def as_dict(message: Any) -> Mapping[str, Any] | None:
    if isinstance(message, dict):
        return message
    if isinstance(message, str):
        return {"role": "user", "content": message}
    if isinstance(message, (tuple, list)) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    return None
