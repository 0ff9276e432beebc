"""The forms that clients see of numpy's and pandas' values."""

import numpy as np
import pandas as pd
import pytest

from stepwire.codec import decode, encode, registration_of


def json_form(value):
    decode(encode(value))  # A library is registered when one of its values is first met.
    return registration_of(type(value)).to_json(value)


@pytest.mark.parametrize(
    ("value", "form"),
    [
        (np.array(["2020-01-02", "NaT"], "M8[D]"), ["2020-01-02", None]),
        (np.timedelta64(2, "m"), 120),
        (np.timedelta64(2, "M"), "2 months"),
        (np.array([1.5], np.longdouble), [1.5]),
        (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
    ],
)
def test_numpy(value, form):
    assert json_form(value) == form


def test_a_frame_has_an_array_for_each_row():
    frame = pd.DataFrame({"n": [1, 2], "text": ["a", "b"]})
    assert json_form(frame)["data"] == [(1, "a"), (2, "b")]
    assert json_form(frame[[]])["data"] == [(), ()]
