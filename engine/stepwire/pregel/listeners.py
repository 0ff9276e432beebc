"""Who hears a run's `(ns, mode, payload)` events."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, get_args

from stepwire.constants import StreamMode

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
