import collections
import dataclasses
import datetime as dt
import enum
import functools
import ipaddress
import math
import pathlib
import random
import re
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import pydantic
import pytest

pytest.importorskip("langchain_core")

from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage

from stepwire import CodecError, Command, Interrupt, Overwrite, Send
from stepwire.codec import decode, encode, encode_after
from stepwire.plain_message import PlainMessage

T = TypeVar("T")


class Color(enum.StrEnum):
    RED = "r"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    items: tuple


class Box(pydantic.BaseModel, Generic[T]):
    item: T


class Profile(pydantic.BaseModel, extra="allow"):
    name: str
    tags: list[str] = []
    _visits: int = 0

    @functools.cached_property
    def lock(self):
        return threading.Lock()


VALUES = [
    *(None, True, -0.0, math.inf, 2**64, -(10**400), "\0", "\ud800", b"\xc1", 1j, range(1, 9, 2)),
    *(
        bytearray(b"a"),
        {"a": [(bytearray(b"a"), "\udfff")]},
        (),
        ((1,), [2]),
        {1},
        frozenset({(1,)}),
    ),
    {1: 2, (3, 4): 5, None: 6, Color.RED: 7, Frozen((1,)): 8},
    *(Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=5), dt.date(2020, 1, 2), dt.timedelta(-1, 2)),
    dt.datetime(2021, 11, 7, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York")),
    dt.time(1, 2, tzinfo=dt.timezone(dt.timedelta(hours=2), "X")),
    pydantic.TypeAdapter(dt.datetime).validate_python("2020-01-01T00:00:00+02:00"),
    *(collections.deque([1], 3), collections.OrderedDict(b=1, a=2), collections.Counter("aab")),
    *(collections.defaultdict(list, a=[1]), collections.ChainMap({1: 2}, {1: 3})),
    *(pathlib.Path("a/b"), ipaddress.ip_network("10.0.0.0/8"), re.compile("a", re.I)),
    *(pydantic.SecretStr("s"), pydantic.HttpUrl("https://example.com/a")),
    *(Color.RED, Access.READ | Access.WRITE, Access(0), Point(1), Frozen((Point(2),))),
    *(Box[int](item=1), Box(item=Box[str](item="a")), pydantic.RootModel[list[int]]([1])),
    *(Send("a", {"b": 1}), Command(goto="a"), Overwrite([1]), Interrupt("why?", "id")),
    AIMessage("a", tool_calls=[{"name": "f", "args": {"a": (1,)}, "id": "1"}]),
    *(AIMessageChunk("a"), ToolMessage("a", tool_call_id="1"), PlainMessage(role="user")),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_equal_and_of_its_type(value):
    data = encode(value)
    for form in (data, bytearray(data), memoryview(data)):
        restored = decode(form)
        assert (restored, type(restored), repr(restored)) == (value, type(value), repr(value))
        assert encode(restored) == data


def test_a_model_keeps_its_set_fields_extras_and_private_attributes():
    profile = Profile(name="a", age=3)
    profile._visits = 2
    assert profile.lock
    restored = decode(encode(profile))
    assert (restored.model_fields_set, restored.age, restored._visits) == ({"name", "age"}, 3, 2)


def test_no_constructor_runs_and_what_it_set_survives():
    @dataclasses.dataclass
    class Doubled:
        n: int

        def __post_init__(self):
            self.n *= 2
            self.label = f"n={self.n}"

    assert vars(decode(encode(Doubled(1)))) == {"n": 2, "label": "n=2"}


EDITS = [
    lambda items, at: items.pop(at),
    lambda items, at: items.reverse(),
    lambda items, at: items.insert(at, items[-1]),
    lambda items, at: setattr(items[at], "content", "edited"),
    lambda items, at: setattr(items[at], "content", "\ud800"),
    lambda items, at: setattr(items[at], "name", None),  # It only becomes a field that is set.
    lambda items, at: setattr(items[at], "extra", Point(1)),
    lambda items, at: items[at].additional_kwargs.update(n=True),
    lambda items, at: items[at].additional_kwargs.update(n=1.0),
    lambda items, at: items[at].additional_kwargs.update(color=Color.RED),
    lambda items, at: items[at].additional_kwargs.update(n=items[at].additional_kwargs.pop("n")),
    lambda items, at: items[at].additional_kwargs["inner"].tags.append("tag"),
    lambda items, at: setattr(items[at].additional_kwargs["inner"], "_visits", 1),
    lambda items, at: items.__setitem__(at, Renamed(**dict(items[at]) | {"type": "ai"})),
]


class Renamed(AIMessage):
    pass


@pytest.mark.parametrize("classes", [[AIMessage, HumanMessage, AIMessageChunk], [PlainMessage]])
@pytest.mark.parametrize("seed", range(20))
def test_a_history_is_encoded_the_same_after_an_earlier_form_of_it(classes, seed):
    rng, items, data = random.Random(seed), [], None
    for _ in range(30):
        for _ in range(rng.randrange(4)):
            held = {"n": 1, "color": "r", "inner": Profile(name="a")}
            items.append(rng.choice(classes)(content="text", additional_kwargs=held))
        if items and rng.random() < 0.4:
            rng.choice(EDITS)(items, rng.randrange(len(items)))
        data = encode_after(data, items)
        assert data == encode(items)


def test_a_history_refuses_what_is_put_into_an_old_item():
    items = [AIMessage("a") for _ in range(20)]
    data = encode_after(None, items)
    items[3].additional_kwargs["lock"] = threading.Lock()
    with pytest.raises(CodecError, match="lock"):
        encode_after(data, items)


def test_local_classes_of_one_name_are_told_apart():
    values = [dataclasses.make_dataclass("Twin", ["n"])(n) for n in range(3)]
    assert decode(encode(values)) == values


def test_a_sets_bytes_do_not_depend_on_its_history():
    assert encode({0, 8, 16.5}) == encode({16.5, 8, 0})


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (threading.Lock(), "lock"),
        (type("Client", (), {})(), "Client.*register_type"),
        (sys.version_info, "version_info"),
        (len, "function"),
    ],
)
def test_what_would_not_come_back_is_refused(value, named):
    with pytest.raises(CodecError, match=named):
        encode({"key": [Point(1), value]})
    assert decode(encode([1])) == [1]


def test_a_cycle_is_refused():
    box = Box(item=[])
    box.item.append(box)
    with pytest.raises(CodecError, match="contains itself"):
        encode(box)


def test_whatever_depth_is_stored_can_be_read():
    value = ()
    with pytest.raises(CodecError, match="nested too deeply"):
        for _ in range(2000):
            value = [value]
            assert isinstance(decode(encode(value)), list)


def test_damaged_bytes_are_a_codec_error():
    data = encode([HumanMessage("a"), Point(1)])
    for length in range(len(data)):
        with pytest.raises(CodecError):
            decode(data[:length])


def test_threads_can_encode_at_once():
    values = [[Point(n), Box(item=n)] * 200 for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        assert list(map(decode, pool.map(encode, values))) == values


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"name": (str, ...), "tags": (list, ["new"]), "age": (int, 7)}, None),
        ({"name": (str, ...), "tags": (list, []), "age": (int, ...)}, "'age' is new"),
        ({"name": (str, ...), "age": (int, 7)}, None),
    ],
)
def test_a_class_that_has_changed(monkeypatch, fields, outcome):
    monkeypatch.setitem(sys.modules, __name__, module := type(sys)(__name__))
    module.User = pydantic.create_model("User", name=(str, ...), tags=(list, []))
    data = encode(module.User(name="a"))
    module.User = pydantic.create_model("User", **fields)
    if outcome is None:
        assert decode(data) == module.User(name="a", tags=[], age=7)
    else:
        with pytest.raises(CodecError, match=f"User.*{outcome}"):
            decode(data)


@pytest.mark.parametrize("name", ["this.Thing", "subprocess.Popen", "os.system"])
def test_a_stored_name_imports_nothing_and_calls_nothing(name):
    module, qualname = name.split(".")
    cls = dataclasses.make_dataclass(qualname, ["args"])
    cls.__module__ = "x" * len(module)
    data = encode(cls("true")).replace(cls.__module__.encode(), module.encode(), 1)
    with pytest.raises(CodecError, match=name):
        decode(data)
    assert "this" not in sys.modules


RESTART = """
import dataclasses, sys, typing
from stepwire.codec import decode, encode, declare_types

def schema():
    @dataclasses.dataclass
    class Local:
        n: int
    class State(typing.TypedDict):
        items: typing.Annotated[list[Local | None], max]
    return State, Local

State, Local = schema()
if stored := sys.stdin.buffer.read():
    declare_types(State)
    assert decode(stored) == Local(1)
    assert not {"pydantic", "langchain_core"} & sys.modules.keys()
sys.stdout.buffer.write(encode(Local(1)))
"""


def test_a_local_class_resolves_through_the_schema_after_a_restart():
    run = functools.partial(subprocess.check_output, [sys.executable, "-c", RESTART])
    stored = run(input=b"")
    assert run(input=stored) == stored
