"""Shows a run's events as they come: a line for each update, and tokens as running text."""

from __future__ import annotations

from typing import Any

from stepwire_client import Event
from stepwire_server.cli.terminal import as_text, clipped, say, say_in_parts, width


class Progress:
    def __init__(self) -> None:
        self._open_message: tuple[str, Any] | None = None
        """The node and the id of the message whose text the cursor is in."""

    def show(self, event: Event) -> None:
        if event.mode == "messages":
            self._tokens(event)
        elif event.mode == "updates":
            for node, update in event.payload.items():
                if node not in ("__interrupt__", "__metadata__"):
                    self._line(f"✓ {_place(event, node)}", "green", update)
        elif event.mode == "restart":
            self._line(
                "↻ The server restarted. The run goes on from its last checkpoint.", "yellow"
            )
        elif event.mode != "end":
            self._line("·", "cyan", event.payload)

    def end_line(self) -> None:
        if self._open_message:
            self._open_message = None
            say("")

    def _tokens(self, event: Event) -> None:
        if not (text := event.text):
            return
        message, metadata = event.payload
        speaker = _place(event, metadata.get("langgraph_node", "")), message.get("id")
        if speaker != self._open_message:
            self.end_line()
            self._open_message = speaker
            say(f"{speaker[0]}: ", "cyan", end="")
        say(text, end="")

    def _line(self, label: str, colour: str, value: Any = None) -> None:
        self.end_line()
        room = max(width() - len(label) - 2, 20)
        shown = "" if value is None else f" {clipped(as_text(value), room)}"
        say_in_parts((label, colour), (shown, "bright_black"))


def _place(event: Event, node: str) -> str:
    return "/".join([*(level.partition(":")[0] for level in event.ns), node])
