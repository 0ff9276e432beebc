"""The clients' stream modes, and what a run records in order to serve them."""

from __future__ import annotations

from collections.abc import Iterable

from stepwire_server.model import RunOptions

EVENT_PROTOCOL_MODES = ("values", "updates", "messages-tuple", "custom", "tasks", "checkpoints")
"""A subscription may ask for any channel at any time, so such a run records all that they need."""

_MADE_FROM_MESSAGES = ("messages-tuple", "messages", "tools")


def recorded_as(mode: str) -> str:
    return "messages" if mode in _MADE_FROM_MESSAGES else mode


def modes_to_record(modes: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(recorded_as, modes)))


def requested_modes(options: RunOptions) -> list[str]:
    """What a run's stream shows by default, whichever API started the run."""
    return options.extra.get("stream_mode") or [
        "messages-tuple" if mode == "messages" else mode
        for mode in options.stream_mode or ["values"]
    ]
