"""Values of each kind that libraries hand to a node, and a strict way to compare them."""

import collections
import dataclasses
import datetime as dt
import ipaddress
import json
import pathlib
import time
import uuid
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pydantic
import pydantic.v1
from dateutil import parser, relativedelta, rrule, tz

from stepwire import SearchItem

MOMENT = dt.datetime(2021, 11, 7, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York"))


def subclass_value(base, *args, **kwargs):
    """An instance of a subclass that has an attribute, and a constructor that must not run."""
    cls = type(f"My{base.__name__}", (base,), {"__module__": __name__})
    globals()[cls.__name__] = cls
    value = cls(*args, **kwargs)
    value.note = ("kept",)
    cls.__init__ = None
    return value


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Slotted(str):
    __slots__ = ("empty", "language")


@dataclasses.dataclass
class Rows(list):
    title: str


class Legacy(pydantic.v1.BaseModel):
    name: str
    url: pydantic.v1.AnyUrl | None = None
    secret: pydantic.v1.SecretStr | None = None
    _visits: int = pydantic.v1.PrivateAttr(3)


class Dumpable:
    def __init__(self, n):
        self.n = n

    def model_dump(self):
        return {"n": self.n}

    def __repr__(self):
        return f"Dumpable({self.n})"


class Refused(Exception):
    def __init__(self, *, code):
        super().__init__(f"refused with {code}")
        self.code = code


slotted = Slotted("text")
slotted.language = None

PYTHON = [
    *(subclass_value(str, "a"), subclass_value(bytes, b"a"), subclass_value(int, 2**70)),
    *(subclass_value(float, 1.5), subclass_value(complex, 1j), subclass_value(Decimal, "1.10")),
    *(subclass_value(Fraction, 1, 3), subclass_value(tuple, [1]), subclass_value(frozenset, [1])),
    *(subclass_value(bytearray, b"a"), subclass_value(list, [(1,)]), subclass_value(set, [1])),
    *(subclass_value(dict, a=1), subclass_value(collections.defaultdict, list, a=[1])),
    *(subclass_value(collections.deque, [1], 3), subclass_value(collections.Counter, "aab")),
    *(subclass_value(collections.OrderedDict, b=1, a=2), subclass_value(SimpleNamespace, a=1)),
    *(subclass_value(collections.UserDict, a=1), subclass_value(collections.UserList, [1])),
    subclass_value(dt.datetime, 2021, 11, 7, 1, 30, fold=1, tzinfo=MOMENT.tzinfo),
    *(subclass_value(dt.date, 2020, 1, 2), subclass_value(dt.time, 1, 2)),
    *(subclass_value(dt.timedelta, 1, 2), subclass_value(pathlib.PurePosixPath, "/a/b")),
    subclass_value(type(pathlib.Path()), "a/b"),
    *(subclass_value(ipaddress.IPv4Address, "10.0.0.1"), subclass_value(ZoneInfo, "UTC")),
    type("MyUUID", (uuid.UUID,), {"__module__": __name__})(int=5),
    *(Attributes(a=1), slotted, Rows("title"), Dumpable(1), time.gmtime(0), slice(1, None)),
    *(ValueError("bad", 1), KeyError("key"), Refused(code=7), StopIteration(1), TimeoutError()),
    *(FileNotFoundError(2, "No such file", "a.txt"), OSError("plain")),
    *(json.JSONDecodeError("Expecting value", "{", 1), UnicodeDecodeError("a", b"b", 0, 1, "c")),
    *(ExceptionGroup("several", [ValueError(1)]), SyntaxError("bad", ("a.py", 1, 2, "x y"))),
    SearchItem(namespace=("a",), key="b", value={"c": 1}, created_at=MOMENT, updated_at=MOMENT),
    Legacy(name="a", url="https://example.com/a", secret="s"),
    *(pydantic.Secret[int](1), pydantic.NameEmail("A", "a@example.com"), pydantic.ByteSize(5)),
]

DATEUTIL = [
    *(parser.parse(f"2020-01-02 03:04 {zone}") for zone in ("Z", "+02:00", "UTC")),
    *(MOMENT.replace(tzinfo=zone) for zone in (tz.UTC, tz.tzlocal(), tz.gettz("America/New_York"))),
    *(MOMENT.replace(tzinfo=zone) for zone in (tz.tzstr("EST5EDT"), tz.tzrange("A", 60, "B"))),
    relativedelta.relativedelta(months=1, weekday=relativedelta.MO(2)),
    rrule.rrule(rrule.WEEKLY, MOMENT, count=3, byweekday=rrule.TU),
]

NUMPY = [
    *(np.arange(6).astype(code).reshape(2, 3) for code in "?bBhilLefdFD"),
    *(np.dtype(code).type(1) for code in "?bBlqQefdFD"),
    *(
        np.array(1.5),
        np.empty((0, 3)),
        np.arange(6).reshape(2, 3).T[::-1],
        np.arange(2, dtype=">i4"),
    ),
    *(np.array(["a", "bé"]), np.array([b"a"]), np.str_(""), np.str_("a\0"), np.bytes_(b"a\0")),
    np.array(["a", None], np.dtypes.StringDType(na_object=None)),
    np.array([[1], (2, 3), None, {"a": Decimal(1)}], object).reshape(2, 2),
    *(np.array(["2020-01-02", "NaT"], "M8[ns]"), np.datetime64("2020-01"), np.timedelta64(3, "h")),
    *(np.array([(1, [2, 3])], [("a", "i4"), ("b", "f4", 2)]), np.array([(1, "a")], "i4,O")),
    *(np.array([(1, 2.0)], "i4,f8")[0], np.rec.array([(1, 2.0)], names="a,b")),
    *(np.ma.array([1, 2], mask=[0, 1], fill_value=7), np.ma.array([1.0]), np.ma.masked),
    *(np.dtype("<U3"), np.dtype(("i4", (2,))), np.float64("nan")),
]

_DAYS = pd.date_range("2021-11-06", periods=3, tz="America/New_York", name="day")
FRAME = pd.DataFrame(
    {
        "int": [1, 2, 3],
        "float": [1.5, np.nan, 3],
        "text": ["a", None, "c"],
        "object": pd.Series(["a", "b", "c"], dtype=object),
        "string": pd.array(["a", None, "c"], "string"),
        "nullable": pd.array([1, None, 2**62 + 1], "Int64"),
        "boolean": pd.array([True, None, False]),
        "category": pd.Categorical(["b", None, "a"], ["b", "a"], ordered=True),
        "naive": pd.to_datetime(["2020-01-01", None, "2020-01-03"]),
        "aware": _DAYS,
        "span": pd.to_timedelta([1, None, 3], "s"),
        "period": pd.period_range("2020-01", periods=3, freq="M"),
        "bin": pd.cut([1, 2, 3], 2),
        "interval": pd.interval_range(0, 3),
        "sparse": pd.arrays.SparseArray([0, 0, 1]),
    }
)
FRAME.attrs["source"] = "test"

PANDAS = [
    *(FRAME, FRAME.iloc[:0], FRAME[[]], pd.DataFrame(), FRAME[["int", "int"]], FRAME.dtypes),
    FRAME.set_index(["text", "aware"])[["int"]],
    FRAME.groupby("category", observed=False)[["int"]].agg(["sum", "mean"]),
    *(FRAME["text"].value_counts(), FRAME.iloc[0], pd.Series([1, 2, 3], _DAYS, name=("a", 1))),
    *(pd.Index(column) for name, column in FRAME.items() if name != "sparse"),
    *(FRAME["int"].array, FRAME["span"].array, pd.RangeIndex(1, 9, 2, name="n")),
    pd.bdate_range("2020-01-01", periods=3, freq="C", holidays=["2020-01-02"]),
    *(pd.Timestamp(MOMENT), pd.Timestamp("2020-01-02 03:04:05.000000006"), pd.Timedelta(1, "ns")),
    *(pd.Period("2020Q1"), pd.Interval(1, 2), pd.NA, pd.NaT, pd.CategoricalDtype()),
    *(pd.DateOffset(months=2), pd.offsets.Week(2, weekday=1), pd.offsets.BusinessHour()),
]

SAMPLES = [*PYTHON, *DATEUTIL, *NUMPY, *PANDAS]


def assert_same(left, right):
    """Equal, and of the same types throughout, even where `==` doesn't say."""
    assert type(left) is type(right)
    if isinstance(left, pd.DataFrame):
        pd.testing.assert_frame_equal(left, right, check_exact=True, check_index_type=True)
        assert left.attrs == right.attrs
    elif isinstance(left, pd.Series):
        pd.testing.assert_series_equal(left, right, check_exact=True, check_index_type=True)
    elif isinstance(left, pd.Index):
        pd.testing.assert_index_equal(left, right, exact=True)
        assert repr(left) == repr(right)
    elif isinstance(left, pd.api.extensions.ExtensionArray):
        pd.testing.assert_extension_array_equal(left, right)
    elif isinstance(left, np.ndarray | np.generic):
        assert (left.dtype, left.shape, repr(left)) == (right.dtype, right.shape, repr(right))
    elif isinstance(left, BaseException):
        assert (repr(left), str(left), vars(left)) == (repr(right), str(right), vars(right))
    elif isinstance(left, rrule.rrule):
        assert list(left) == list(right)
    elif type(left) in (list, tuple):
        for pair in zip(left, right, strict=True):
            assert_same(*pair)
    elif type(left) is dict:
        assert_same(list(left.items()), list(right.items()))
    elif isinstance(left, set | frozenset):
        assert left == right
    else:
        assert repr(left) == repr(right)
        assert left is right or left == right or isinstance(left, Dumpable)
    assert getattr(left, "__dict__", {}).get("note") == getattr(right, "__dict__", {}).get("note")
