"""Combines the ways in which parallel tasks stopped short of a result."""

from __future__ import annotations

from collections.abc import Iterable

from stepwire.errors import GraphBubbleUp, GraphDrained, GraphInterrupt


def combined_signal(errors: Iterable[BaseException | None]) -> GraphBubbleUp | None:
    """A drain if there is one, else all the interrupts as one, else the first other signal."""
    signals = [error for error in errors if isinstance(error, GraphBubbleUp)]
    if drains := [signal for signal in signals if isinstance(signal, GraphDrained)]:
        return drains[0]
    if pauses := [signal for signal in signals if isinstance(signal, GraphInterrupt)]:
        asked = {item.id: item for pause in pauses for item in pause.interrupts}
        combined = GraphInterrupt(tuple(asked.values()))
        for pause in pauses:
            combined.checkpoints |= pause.checkpoints
        return combined
    return signals[0] if signals else None
