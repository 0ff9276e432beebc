from collections import OrderedDict, defaultdict
from ipaddress import ip_network
from typing import Any, NamedTuple

import pytest

pytest.importorskip("langgraph")

from langchain_core.messages import ToolMessage
from langgraph.types import Command, Send

from stepwire import CodecError
from stepwire.codec import decode, encode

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
def test_a_value_with_a_part_of_langgraphs_comes_back_the_same(value):
    back = decode(encode(value))
    assert (back, repr(back)) == (value, repr(value))


def test_a_cycle_is_refused():
    cycle = [FOREIGN]
    cycle.append(cycle)
    with pytest.raises(CodecError):
        encode(cycle)
