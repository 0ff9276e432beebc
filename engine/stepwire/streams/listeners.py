"""Who hears a run's `(ns, mode, payload)` events, and the forms in which a stream yields them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, get_args

from stepwire.constants import INTERRUPT, StreamMode

Namespace: TypeAlias = tuple[str, ...]
Put: TypeAlias = Callable[[Namespace, str, Any], None]
EventFormatter: TypeAlias = Callable[[Namespace, str, Any], Any]

STREAM_MODES = frozenset(get_args(StreamMode))


def _print(ns: Namespace, mode: str, payload: Any) -> None:
    place = f"[graph={ns}] " if ns else ""
    print(f"[{mode}] {place}{payload!r}")


class Listener(NamedTuple):
    """Hears the events of some modes. `put` is called where an event arises, on any thread."""

    modes: frozenset[str]
    subgraphs: bool = False
    put: Put = _print


def mode_set(modes: str | Sequence[str]) -> frozenset[str]:
    chosen = frozenset((modes,) if isinstance(modes, str) else modes)
    if not chosen <= STREAM_MODES:
        unknown = ", ".join(map(repr, sorted(chosen - STREAM_MODES)))
        raise ValueError(f"Unknown stream mode {unknown}. The modes are {sorted(STREAM_MODES)}.")
    return chosen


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
