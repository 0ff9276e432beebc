"""The form a chat message takes in a graph that doesn't use LangChain."""

from __future__ import annotations

from typing import Any

MESSAGE_TYPES = {"user": "human", "assistant": "ai", "developer": "system"}
"""LangChain's name for each role that it names differently."""


class PlainMessage(dict[str, Any]):
    """A message dict whose keys are also attributes, so that `message.content` works."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        if name == "type" and "role" in self:
            return MESSAGE_TYPES.get(self["role"], self["role"])
        if name in ("id", "name"):
            return None
        if name == "text" and isinstance(self.get("content"), str | None):
            return self.get("content") or ""
        if name in ("tool_calls", "invalid_tool_calls") and _is_reply(self):
            return []
        raise AttributeError(
            f"This message has no {name!r}: it is a plain dict. "
            "For LangChain's message objects, compile the graph with message_form='langchain'."
        )

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def _is_reply(message: PlainMessage) -> bool:
    return message.get("role", message.get("type")) in ("assistant", "ai")
