"""Puts a graph's questions to the person at the terminal."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from stepwire_client import Interrupt
from stepwire_server.cli.arguments import read_answer
from stepwire_server.cli.terminal import CommandError, as_text, say


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask(interrupts: Sequence[Interrupt]) -> dict[str, Any] | None:
    """The answers by id, of which a breakpoint needs none. None if the person leaves."""
    try:
        if not interrupts:
            _read_line("Paused at a breakpoint. Press Enter to go on. ")
        return {interrupt.id: _answer_to(interrupt) for interrupt in interrupts}
    except (KeyboardInterrupt, EOFError):
        say("")
        return None


def show(interrupt: Interrupt, *, with_id: bool = False) -> None:
    value = interrupt.value
    lines = (
        [f"{key}: {as_text(item, indent=2)}" for key, item in value.items()]
        if value and isinstance(value, dict)
        else [as_text(value, indent=2)]
    )
    say("? " + "\n".join([f"id: {interrupt.id}"] * with_id + lines).replace("\n", "\n  "), "yellow")


def _answer_to(interrupt: Interrupt) -> Any:
    show(interrupt)
    while True:
        try:
            if text := _read_line("> "):  # A stray Enter answers nothing.
                return read_answer(text)
        except CommandError as error:
            say(str(error), "red")


def _read_line(prompt: str) -> str:
    say(prompt, end="")
    if not (line := sys.stdin.buffer.readline()):
        raise EOFError
    return line.decode(sys.stdin.encoding, errors="replace").strip()
