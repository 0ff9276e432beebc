"""Compares users' values, some of which have no truth to give for `==`."""

from __future__ import annotations

from typing import Any

from stepwire.codec import encode
from stepwire.errors import CodecError


def are_equal(left: Any, right: Any) -> bool:
    try:
        return left is right or bool(left == right)
    except (TypeError, ValueError):  # Arrays and frames compare item by item.
        try:
            return encode(left) == encode(right)
        except CodecError:
            return False
