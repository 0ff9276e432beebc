"""pytz's time zones. They compare by identity, so each reads as the instance that pytz shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytz
from pytz.tzinfo import DstTzInfo, StaticTzInfo, unpickler

from stepwire.codec.libraries.common import register
from stepwire.codec.shapes import checked


def _register(cls: type, find: Callable[..., Any]) -> None:
    """A zone is stored as the arguments that find it: its name, and which of its offsets it is."""
    register(
        cls,
        lambda zone: list(zone.__reduce__()[1]),
        lambda parts: find(*(checked(part, str, int, float) for part in checked(parts, list))),
    )


_register(type(pytz.utc), lambda: pytz.utc)
_register(type(pytz.FixedOffset(60)), pytz.FixedOffset)
_register(StaticTzInfo, pytz.timezone)
_register(DstTzInfo, unpickler)
