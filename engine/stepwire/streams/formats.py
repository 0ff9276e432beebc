"""The forms in which `stream` yields a run's events."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stepwire.constants import INTERRUPT
from stepwire.pregel.listeners import EventFormatter, Namespace


def v1_formatter(*, with_mode: bool, with_ns: bool) -> EventFormatter | None:
    """None stands for the bare payload."""
    if with_ns:
        return (lambda *event: event) if with_mode else lambda ns, _, payload: (ns, payload)
    return (lambda _, mode, payload: (mode, payload)) if with_mode else None


def v2_formatter(as_state: Callable[[Any], Any]) -> EventFormatter:
    """Parts of one form. `as_state` gives the root graph's values their schema's class."""

    def format_event(ns: Namespace, mode: str, payload: Any) -> dict[str, Any]:
        if mode != "values":
            return {"type": mode, "ns": ns, "data": payload}
        interrupts = ()
        if isinstance(payload, dict) and INTERRUPT in payload:
            payload = dict(payload)
            interrupts = payload.pop(INTERRUPT)
        data = payload if ns else as_state(payload)
        return {"type": mode, "ns": ns, "data": data, "interrupts": interrupts}

    return format_event
