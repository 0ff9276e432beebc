"""pytz's zones and Arrow's data come back equal."""

import random
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import pytest

from stepwire import CodecError
from stepwire.codec import decode, encode
from stepwire.copying import copy_containers

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
pytz = pytest.importorskip("pytz")

NEW_YORK = pytz.timezone("America/New_York")
COLUMNS = [
    pa.array(["a", None]),
    pa.array([Decimal("1.10"), None]),
    pa.array([[2**62 + 1, None], None]),
    pa.array([{"a": 1}, None]),
    pa.array([1, None], pa.time64("ns")),
    pa.array([1, None], pa.timestamp("ns", "Europe/Paris")),
    pa.array(["a", "a"]).dictionary_encode(),
]


@pytest.mark.parametrize(
    "zone", [pytz.utc, NEW_YORK, pytz.timezone("Etc/GMT+3"), pytz.FixedOffset(90)], ids=str
)
@pytest.mark.parametrize("is_dst", [True, False])
def test_a_zone_comes_back_as_itself(zone, is_dst):
    moment = zone.localize(datetime.fromisoformat("2020-11-01T01:30"), is_dst=is_dst)
    restored = decode(encode(moment))
    assert restored == moment
    assert restored.tzinfo is moment.tzinfo
    assert decode(encode(zone)) is copy_containers(zone) is zone
    series = pd.Series(pd.date_range("2020-03-07", periods=3, tz=zone))
    pd.testing.assert_series_equal(decode(encode(series)), series)


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.type))
def test_arrows_types_are_kept(column):
    table = pa.table({"a": column})
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    assert decode(encode(table)).equals(table)
    assert decode(encode(frame))["a"].array.__arrow_array__().equals(table["a"])
    assert decode(encode(frame["a"].dtype)) == frame["a"].dtype


def test_arrows_nan_does_not_become_null():
    array = pd.arrays.ArrowExtensionArray(pa.array([float("nan"), None]))
    assert decode(encode(array)).__arrow_array__().is_null().to_pylist() == [False, True]


def test_a_slice_is_stored_without_the_rest():
    assert b"hidden" not in encode(pa.table({"a": ["hidden", "shown"]}).slice(1))


def test_a_damaged_table_gives_a_value_or_a_codec_error():
    rng, data = random.Random(0), encode(pa.table(COLUMNS, names=list("abcdefg")))
    for _ in range(2000):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.randrange(256)
        with suppress(CodecError):
            decode(damaged)
