"""Chat messages: as they are given, as a history in a state, and as they leave a graph."""

from stepwire.messages.assembly import Reply
from stepwire.messages.history import (
    REMOVE_ALL_MESSAGES,
    MessagesState,
    add_messages,
    as_message,
    message_ids,
    new_id,
    with_ids,
)
from stepwire.messages.open_calls import closed_histories
from stepwire.messages.recognition import CHUNK, is_message
from stepwire.messages.wire import message_to_openai, message_to_wire, parse_tool_calls

__all__ = [
    "CHUNK",
    "REMOVE_ALL_MESSAGES",
    "MessagesState",
    "Reply",
    "add_messages",
    "as_message",
    "closed_histories",
    "is_message",
    "message_ids",
    "message_to_openai",
    "message_to_wire",
    "new_id",
    "parse_tool_calls",
    "with_ids",
]
