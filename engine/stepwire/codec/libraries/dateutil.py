"""dateutil's shared time zones. Its other classes are stored by their attributes."""

from __future__ import annotations

import re
from datetime import timedelta
from pathlib import Path
from typing import Any

from dateutil import tz

from stepwire.codec.libraries.common import register
from stepwire.codec.shapes import checked
from stepwire.errors import CodecError

_KEY = re.compile(r"[\w+-]+(/[\w+-]+)*")


def _zone(key: str) -> Any:
    """Find a zone in the time zone database. `gettz` alone would open any path."""
    zone = tz.gettz(key) if _KEY.fullmatch(key) else None
    return zone if isinstance(zone, tz.tzfile) else None


def _key_of(zone: Any) -> str:
    # Only its repr tells, in every version, which file a zone was read from.
    source = repr(zone).partition("'")[2].rpartition("'")[0]
    for path in (source, Path(source).resolve().as_posix()):
        if _zone(key := path.rpartition("zoneinfo/")[2]) == zone:
            return key
    raise CodecError(f"{zone!r} can't be stored: it is not in the time zone database.")


register(tz.tzutc, lambda _: None, lambda _: tz.UTC, lambda _: "UTC")
register(
    tz.tzoffset,
    lambda zone: [zone.tzname(None), zone.utcoffset(None)],
    lambda parts: tz.tzoffset(parts[0], checked(parts[1], timedelta)),
)
register(tz.tzfile, _key_of, lambda key: checked(_zone(key), tz.tzfile), _key_of)
