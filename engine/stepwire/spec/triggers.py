"""The names of the channels that make a `StateGraph`'s nodes run. Threads store them."""

from __future__ import annotations

from collections.abc import Sequence

from stepwire.constants import ID_SEPARATOR

_EDGE = "branch:to:"
_JOIN = "join:"


def edge_trigger(node: str) -> str:
    return f"{_EDGE}{node}"


def join_trigger(sources: Sequence[str], node: str) -> str:
    return f"{_JOIN}{'+'.join(sources)}{ID_SEPARATOR}{node}"


def is_trigger(name: str) -> bool:
    return name.startswith((_EDGE, _JOIN))


def target_of(trigger: str) -> str:
    return trigger.rpartition(ID_SEPARATOR)[2]


def sources_of(trigger: str) -> list[str]:
    """What a join waits for, sorted. An edge's trigger has none."""
    is_join = trigger.startswith(_JOIN)
    return sorted(trigger.split(ID_SEPARATOR)[1].split("+")) if is_join else []
