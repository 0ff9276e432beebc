"""A value of each type of the standard library that can be stored."""

import re
from collections import (
    ChainMap,
    Counter,
    OrderedDict,
    UserDict,
    UserList,
    UserString,
    defaultdict,
    deque,
)
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address, ip_interface, ip_network
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import MappingProxyType, SimpleNamespace
from uuid import UUID
from zoneinfo import ZoneInfo

STANDARD_VALUES = {
    "numbers": [None, True, -(2**80), 0.1, 1 + 2j, Decimal("1.10"), Fraction(1, 3), range(1, 9, 2)],
    "texts": ["nul\0 and 🦉", b"\xff\0", bytearray(b"a"), UserString("b"), re.compile("c+", re.I)],
    "collections": [(1, 2), {3}, frozenset({4}), deque([5], 2), UserList([6])],
    "mappings": [{(1, 2): 3}, OrderedDict(a=4), Counter(b=5), defaultdict(list, c=[6])],
    "wrappers": [
        ChainMap({"a": 1}),
        UserDict(b=2),
        MappingProxyType({"c": 3}),
        SimpleNamespace(d=4),
    ],
    "times": [datetime(2020, 1, 2, 3, tzinfo=UTC), date(2020, 1, 2), time(3), timedelta(4)],
    "zones": [timezone(timedelta(hours=1), "CET"), ZoneInfo("Europe/Oslo")],
    "names": [UUID(int=5), Path("a/b"), PurePosixPath("a/b"), PureWindowsPath("a/b")],
    "addresses": [
        make(address)
        for make in (ip_address, ip_network, ip_interface)
        for address in ("192.0.2.1", "2001:db8::1")
    ],
}
