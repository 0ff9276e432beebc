"""The exceptions that unwind a run without being faults."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from stepwire.control import Command, Interrupt


class GraphBubbleUp(Exception):
    """A signal on its way out through nodes and subgraphs. It is never retried or handled."""


class GraphInterrupt(GraphBubbleUp):
    """A node asked a question, or a subgraph stopped at a breakpoint."""

    def __init__(self, interrupts: Sequence[Interrupt] = ()) -> None:
        super().__init__(interrupts)
        self.interrupts = tuple(interrupts)
        self.checkpoints: dict[str, str] = {}
        """The checkpoint at which each subgraph on the way paused, by namespace."""


class GraphDrained(GraphBubbleUp):
    """The run stopped between two steps because a drain was requested."""

    def __init__(self, reason: str = "shutdown") -> None:
        super().__init__(f"Graph drained: {reason}")
        self.reason = reason


class ParentCommand(GraphBubbleUp):
    """A subgraph's nodes or tools returned `Command`s that are meant for a graph above it."""

    def __init__(self, command: Command[str], *more: Command[str]) -> None:
        super().__init__(command, *more)
        self.command = command
        self.commands = (command, *more)


def combined_signal(errors: Iterable[BaseException | None]) -> GraphBubbleUp | None:
    """A drain if there is one, else all the interrupts as one, else all the commands as one."""
    signals = [error for error in errors if isinstance(error, GraphBubbleUp)]
    if drains := [signal for signal in signals if isinstance(signal, GraphDrained)]:
        return drains[0]
    if pauses := [signal for signal in signals if isinstance(signal, GraphInterrupt)]:
        asked = {item.id: item for pause in pauses for item in pause.interrupts}
        combined = GraphInterrupt(tuple(asked.values()))
        for pause in pauses:
            combined.checkpoints |= pause.checkpoints
        return combined
    if handoffs := [signal for signal in signals if isinstance(signal, ParentCommand)]:
        return ParentCommand(*(command for signal in handoffs for command in signal.commands))
    return signals[0] if signals else None


def signal_in(error: BaseException) -> GraphBubbleUp | None:
    """The signal that an error is, or that a task group has wrapped with no failure beside it."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, GraphBubbleUp) else None
    signals = [signal_in(member) for member in error.exceptions]
    return combined_signal(signals) if all(signals) else None
