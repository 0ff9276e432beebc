import sys
from collections import OrderedDict, defaultdict
from ipaddress import ip_network
from typing import Any, NamedTuple

import pytest

pytest.importorskip("langgraph")

from langchain_core.messages import ToolMessage
from langgraph.types import Command, Send
from msgpack import ExtType, packb

from stepwire import CodecError
from stepwire.codec import decode, encode
from stepwire_server.graphs.hosted.values import Mixed, Serialized, restored, storable

FOREIGN = Send("node", 1)


class Pair(NamedTuple):
    left: Any
    right: Any


@pytest.mark.parametrize(
    "value",
    [
        {FOREIGN: [Pair(1, ip_network("10.0.0.0/8"))], "set": {FOREIGN}},
        OrderedDict(a=FOREIGN),
        [defaultdict(list, a=[1]), FOREIGN],
        ToolMessage("found", tool_call_id="1", artifact=FOREIGN),
        Command(goto=[Send("node", Pair(1, 2))]),
    ],
)
def test_a_value_with_a_part_that_only_langgraph_stores_comes_back_the_same(value):
    back = restored(decode(encode(storable(value))))
    assert (back, repr(back)) == (value, repr(value))


def test_a_cycle_is_refused():
    cycle = [FOREIGN]
    cycle.append(cycle)
    with pytest.raises(CodecError):
        encode(storable(cycle))


@pytest.mark.parametrize("code", range(6))
def test_reading_neither_imports_nor_calls_what_the_bytes_name(code, tmp_path, monkeypatch):
    (tmp_path / "unloaded.py").write_text("def thing(*_): ...")
    monkeypatch.syspath_prepend(tmp_path)
    for name in (["unloaded", "thing", []], ["os", "mkdir", str(tmp_path / "made")]):
        restored(Mixed(Serialized("msgpack", packb(ExtType(code, packb(name))))))
    assert "unloaded" not in sys.modules
    assert not (tmp_path / "made").exists()


def test_a_pickle_is_not_read():
    with pytest.raises(NotImplementedError):
        restored(Mixed(Serialized("pickle", b"N.")))
