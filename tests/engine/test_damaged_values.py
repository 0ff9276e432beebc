"""Bytes that `encode` never writes give a `CodecError`. The fuzzer found the first two."""

from collections import ChainMap, defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

from stepwire import CodecError
from stepwire.codec import decode, encode


@dataclass(frozen=True)
class Unprintable:
    def __repr__(self):
        raise AttributeError


def test_an_error_that_holds_a_damaged_object_is_named_by_its_class():
    alone = encode(Unprintable())
    body = alone[5 + int.from_bytes(alone[1:5]) :]  # What follows the table of classes.
    # The object takes the place of the name of the factory, which is looked up in a dict.
    data = encode([Unprintable(), defaultdict(list)]).replace(encode("list"), body)
    with pytest.raises(CodecError, match=r"damaged.*: KeyError\.$"):
        decode(data)


def test_a_chain_map_is_not_built_over_a_range():
    with pytest.raises(CodecError, match="damaged"):
        decode(encode(ChainMap(range(10**12))))


def test_records_are_not_padded_without_bound():
    padded = np.dtype({"names": ["a"], "formats": ["O"], "itemsize": 4096})
    with pytest.raises(CodecError):
        decode(encode(np.zeros(1, padded)))
