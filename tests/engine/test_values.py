"""What Python, numpy, pandas and dateutil hand to a node is stored, and comes back the same."""

import collections
import io
import operator
import random
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Annotated, Any, TypedDict

import pydantic
import pytest

pytest.importorskip("pandas")

import numpy as np
import pandas as pd
from dateutil import tz

from stepwire import (
    END,
    START,
    CodecError,
    Command,
    InMemorySaver,
    PlainMessage,
    RecordedError,
    Send,
    StateGraph,
    interrupt,
    task,
)
from stepwire.cache import default_cache_key
from stepwire.codec import decode, encode, encode_after
from stepwire.copying import copy_containers
from tests.engine.sample_values import FRAME, SAMPLES, Attributes, Legacy, Slotted, assert_same

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.mark.parametrize("value", SAMPLES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_the_same(value):
    restored = decode(encode(value))
    assert_same(restored, value)
    assert_same(copy_containers(value), value)
    assert default_cache_key(restored) == default_cache_key(value)


def draw(rng, depth=3):
    def several():
        return [draw(rng, depth - 1) for _ in range(rng.randrange(4))]

    leaves = [
        lambda: rng.choice(SAMPLES),
        lambda: rng.choice([None, True, rng.random(), rng.randbytes(3), bytearray(b"\xc4")]),
        lambda: rng.getrandbits(rng.randrange(1, 90)) - 2**40,
        lambda: "".join(chr(rng.choice([0, 97, 0xE9, 0xD800, 0x1F600])) for _ in range(3)),
        lambda: np.frombuffer(rng.randbytes(48), rng.choice(["u1", ">i2", "f8", "m8[s]", "S3"])),
        lambda: {rng.choice([rng.random(), (rng.random(),), np.int8(3)]) for _ in range(3)},
    ]
    branches = [several, lambda: tuple(several()), lambda: dict(enumerate(several()))]
    return rng.choice(leaves + branches * 3 * (depth > 0))()


@pytest.mark.parametrize("seed", range(10))
def test_any_nesting_of_values_comes_back_and_encodes_alike(seed):
    rng = random.Random(seed)
    for _ in range(20):
        value = draw(rng)
        restored = decode(encode(value))
        assert_same(restored, value)
        assert len(encode(restored)) == len(encode(value))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(5))
def test_damaged_bytes_give_a_value_or_a_codec_error(seed):
    rng = random.Random(seed)
    for data in map(encode, SAMPLES):
        damaged, at = bytearray(data), rng.randrange(len(data))
        damaged[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
        with suppress(CodecError):
            decode(damaged)


@pytest.mark.parametrize("holder", [collections.deque, collections.Counter, Slotted, np.array])
def test_a_huge_range_in_place_of_content_is_not_iterated(holder):
    value = holder(["mark"]) if holder is not np.array else np.array(["mark"], object)
    content = {collections.Counter: {"mark": 1}, Slotted: "['mark']"}.get(holder, ["mark"])
    bomb = encode(range(10**15))[5:]  # Without its frame.
    with pytest.raises(CodecError):
        decode(encode(value).replace(encode(content), bomb))


def test_what_is_read_can_be_edited():
    array, frame, attributes = decode(encode([np.zeros(2), FRAME, Attributes(a=1)]))
    array[0], frame.loc[0, "int"], attributes.b = 1, 9, 2
    assert (array[0], frame["int"][0], attributes) == (1, 9, {"a": 1, "b": 2})


def test_a_memoryview_keeps_its_items():
    views = [memoryview(b""), memoryview(b"abcd").cast("H")]
    assert [view.tolist() for view in decode(encode(views))] == [view.tolist() for view in views]


def test_a_defaultdict_keeps_its_items_but_not_a_factory_that_is_code():
    restored = decode(encode(collections.defaultdict(lambda: 1, a=2)))
    assert (restored, restored.default_factory) == ({"a": 2}, None)


def test_an_exception_is_stored_without_what_cannot_be():
    error = KeyError("busy")
    error.connection, error.status, error.errors = threading.Lock(), 429, [error]
    restored = decode(encode(error))
    assert (repr(restored), vars(restored)) == ("KeyError('busy')", {"status": 429})


def test_an_exception_that_cannot_be_rebuilt_keeps_its_text():
    with pytest.raises(pydantic.ValidationError) as caught:
        pydantic.TypeAdapter(int).validate_python("a")
    restored = decode(encode(caught.value))
    assert (type(restored), str(restored)) == (RecordedError, f"ValidationError: {caught.value}")


def test_a_model_is_stored_without_the_unstorable_parts_that_its_class_makes_again():
    class Worker(pydantic.BaseModel):
        client: Any = pydantic.Field(None, exclude=True)
        _lock = pydantic.PrivateAttr(default_factory=threading.Lock)
        _peers = pydantic.PrivateAttr(default_factory=list)
        _connection = None

    worker, peer = Worker(client=threading.Lock()), Worker()
    worker._peers, peer._peers = [peer], [worker]
    restored = decode(encode(worker))
    assert (restored.client, restored._lock.locked(), restored._peers) == (None, False, [])
    worker.client, worker._peers = "name", [1]
    restored = decode(encode(worker))
    assert (restored.client, restored._peers) == ("name", [1])
    worker._connection = threading.Lock()
    with pytest.raises(CodecError, match="lock"):
        encode(worker)


def test_a_zone_from_outside_the_database_is_refused():
    header = b"TZif" + bytes(32) + (1).to_bytes(4) + (4).to_bytes(4)
    zone = tz.tzfile(io.BytesIO(header + (60).to_bytes(4) + b"\0\0ABC\0"), "mine")
    with pytest.raises(CodecError, match="time zone database"):
        encode(zone)


def test_a_history_sees_an_array_that_is_edited_in_place():
    items = [PlainMessage(role="tool", artifact=np.zeros(2)) for _ in range(20)]
    earlier = encode_after(None, items)
    items[3]["artifact"][1] = 1
    assert encode_after(earlier, items) == encode(items) != earlier


def test_cache_keys_tell_apart_what_differs():
    noted = Slotted("a")
    noted.language = "en"
    values = [
        *("a", Slotted("a"), noted, np.str_("a"), {"a": 1}, Attributes(a=1)),
        *(
            np.zeros(2),
            np.zeros((1, 2)),
            np.zeros(2, int),
            np.zeros(2000),
            np.eye(1, 2000, 1000)[0],
        ),
        *(pd.Series([1]), pd.Series([1], ["a"]), pd.DataFrame([1])),
        *(collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
    ]
    assert len(set(map(default_cache_key, values))) == len(values)
    assert default_cache_key(Attributes(a=1, b=2)) == default_cache_key(Attributes(b=2, a=1))


def test_a_copy_shares_no_array_frame_or_model():
    value = [np.zeros(1), pd.DataFrame([0]), Legacy(name="a")]
    array, frame, model = copy_containers(value)
    array[0], frame.loc[0, 0], model.name = 1, 1, "b"
    assert_same(value, [np.zeros(1), pd.DataFrame([0]), Legacy(name="a")])


def add_in_place(total, more):
    total += more
    return total


class State(TypedDict, total=False):
    total: Annotated[Any, add_in_place]
    seen: Annotated[list, operator.add]


@pytest.mark.parametrize("make", [np.array, pd.Series, pd.DataFrame])
async def test_arrays_pass_through_sends_tasks_subgraphs_questions_and_reducers(make):
    @task
    def double(value):
        return value * 2

    def ask(value):
        doubled = double(value).result()
        return {"total": doubled + interrupt(doubled), "seen": [value]}

    inner = StateGraph(State).add_node("pass", lambda state: {"total": state["total"] * 0})
    builder = (
        StateGraph(State).add_node(ask).add_node("inner", inner.add_edge(START, "pass").compile())
    )
    builder.add_conditional_edges(START, lambda state: Send("ask", make([1, 2])))
    builder.add_conditional_edges("ask", lambda state: END if len(state["seen"]) > 1 else "inner")
    graph = builder.compile(InMemorySaver())

    given = make([100, 200])
    paused = graph.invoke({"total": given}, THREAD)
    assert_same(paused["__interrupt__"][0].value, make([2, 4]))
    assert_same(graph.get_state(THREAD).interrupts[0].value, make([2, 4]))
    modes = ["values", "updates", "messages", "debug"]
    async for _ in graph.astream(Command(resume=make([10, 20])), THREAD, stream_mode=modes):
        pass
    assert_same(graph.get_state(THREAD).values["total"], make([112, 224]) * 2)
    assert_same(given, make([100, 200]))
    assert list(graph.get_state_history(THREAD))


FRESH = """
import sys
from stepwire.codec import decode, encode
assert not {"numpy", "pandas", "dateutil", "pydantic"} & sys.modules.keys()
sys.stdout.buffer.write(encode(decode(sys.stdin.buffer.read())))
"""


def test_a_fresh_process_reads_a_librarys_values():
    values = [FRAME, np.float32(1), tz.tzstr("EST5EDT"), tz.UTC, pydantic.SecretStr("s")]
    data = subprocess.check_output([sys.executable, "-c", FRESH], input=encode(values))
    assert_same(decode(data), values)


def test_a_missing_library_is_named(monkeypatch):
    data = encode(np.str_("a")).replace(b"numpy.str_", b"numpy.new_")
    with pytest.raises(CodecError, match=r"No type is registered as 'numpy\.new_'"):
        decode(data)
    monkeypatch.setitem(sys.modules, "numpy", None)
    monkeypatch.delitem(sys.modules, "stepwire.codec.libraries.numpy")
    with pytest.raises(CodecError, match=r"needs its library.*numpy"):
        decode(data)
