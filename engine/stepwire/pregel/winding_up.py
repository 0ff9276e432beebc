"""Winds up the step in which a served thread was stopped, before new input abandons it."""

from __future__ import annotations

from typing import Any

from stepwire.channels import BinaryOperatorAggregate
from stepwire.constants import RETURN
from stepwire.control import Command, Overwrite
from stepwire.messages import closed_histories
from stepwire.pregel.algo import apply_writes, writes_of
from stepwire.pregel.channel_set import ChannelSet
from stepwire.pregel.loop_state import LoopState


def wind_up(loop_state: LoopState, input: Any, *, is_latest: bool) -> None:
    """Keep what the thread's state shows, and close its open tool calls.

    Only the channels change, so this is stored with the input's checkpoint or not at all. A past
    checkpoint shows none of its tasks' results.
    """
    finished = []
    if is_latest:
        loop_state.channels = with_results(loop_state)
        finished = _tool_results(loop_state)
    channels, tables = loop_state.channels, loop_state.channels.tables
    for key, history in closed_histories(channels.values, input, finished).items():
        if key in tables.plain:
            channels.write([(key, history)], ends_step=False)
        elif isinstance(tables.channels.get(key), BinaryOperatorAggregate):
            channels.write([(key, Overwrite(history))], ends_step=False)


def with_results(loop_state: LoopState) -> ChannelSet:
    """A stored checkpoint's channels, with the writes of those of its tasks that have finished."""
    planned = loop_state.plan()
    for task in planned:
        if (outcome := loop_state.outcomes.get(task.slot)) and outcome.status == "done":
            task.writes = list(outcome.writes)
    if all(task.writes is None for task in planned):
        return loop_state.channels
    # On a second copy, since a reducer that raises may have edited its value by then.
    copy = LoopState(loop_state.channels.tables, loop_state.stored)
    copy.changes.give_up()
    channels = copy.channels
    try:
        apply_writes(channels, writes_of(planned))
    except Exception:  # The step is going to fail, and the last good state stands.
        return loop_state.channels
    return channels


def _tool_results(loop_state: LoopState) -> list[Any]:
    """A `ToolNode` runs each call as a task of its own, which returns a list of messages."""
    writes = (write for outcome in loop_state.outcomes.values() for write in outcome.writes)
    lists = (value for name, value in writes if name == RETURN and isinstance(value, list))
    return [message for items in lists for item in items for message in _messages_in(item)]


def _messages_in(result: Any) -> list[Any]:
    """A tool that returns a `Command` puts its message somewhere in the update."""
    if not isinstance(result, Command):
        return [result]
    values = result.update.values() if isinstance(result.update, dict) else [result.update]
    return [item for value in values for item in (value if isinstance(value, list) else [value])]
