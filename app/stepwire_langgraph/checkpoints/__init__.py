"""Converts a thread that LangGraph stored into the engine's records.

`outline` reads the thread once, for what a checkpoint needs to know of the others. `threads` then
writes each in turn, with its `channels` and its `steps`.
"""

from stepwire_langgraph.checkpoints.errors import ThreadNotConvertible
from stepwire_langgraph.checkpoints.outline import Notes
from stepwire_langgraph.checkpoints.threads import convert_thread

__all__ = ["Notes", "ThreadNotConvertible", "convert_thread"]
