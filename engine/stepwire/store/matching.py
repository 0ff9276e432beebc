"""Which values pass a filter, and which namespaces a listing returns, in any store."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from stepwire.equality import are_equal
from stepwire.store.ops import ListNamespacesOp, MatchCondition, Namespace

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


def matches_filter(value: Mapping[str, Any], filter: Mapping[str, Any] | None) -> bool:
    """Tell whether each key of `filter` fits that key of `value`, where a missing one is `None`.

    A dict fits a dict that has at least its keys, and a list fits item by item. A dict of `$eq`,
    `$ne`, `$gt`, `$gte`, `$lt` and `$lte` compares. Anything else must be equal.
    """
    return not filter or all(_fits(value.get(key), wanted) for key, wanted in filter.items())


def _fits(actual: Any, wanted: Any) -> bool:
    if isinstance(wanted, Mapping):
        if any(isinstance(key, str) and key.startswith("$") for key in wanted):
            return all(_compare(actual, name, operand) for name, operand in wanted.items())
        return isinstance(actual, Mapping) and matches_filter(actual, wanted)
    if isinstance(wanted, list | tuple):
        return (
            isinstance(actual, list | tuple)
            and len(actual) == len(wanted)
            and all(map(_fits, actual, wanted))
        )
    return are_equal(actual, wanted)


def _compare(actual: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return are_equal(actual, operand) == (name == "$eq")
    if name not in _ORDERINGS:
        raise ValueError(f"Unsupported operator: {name}. Use $eq, $ne, $gt, $gte, $lt or $lte.")
    if isinstance(actual, str) or isinstance(operand, str):
        with suppress(TypeError, ValueError, OverflowError):  # Text that spells a number is one.
            actual, operand = float(actual), float(operand)
    try:
        return _ORDERINGS[name](actual, operand)
    except TypeError:  # An item that lacks the key, or holds something else there.
        return False


def select_namespaces(namespaces: Iterable[Namespace], op: ListNamespacesOp) -> list[Namespace]:
    """Answer a listing, given the namespaces in use."""
    found = {
        namespace[: op.max_depth]
        for namespace in namespaces
        if all(_meets(namespace, condition) for condition in op.match_conditions or ())
    }
    return sorted(found)[op.offset : op.offset + op.limit]


def _meets(namespace: Namespace, condition: MatchCondition) -> bool:
    spare = len(namespace) - len(condition.path)
    labels = namespace[spare:] if condition.match_type == "suffix" else namespace
    return spare >= 0 and all(
        wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=False)
    )
