"""Values that have no truth to give for `==` are compared as they would be stored."""

from threading import Lock

import numpy as np
import pandas as pd
import pytest

from stepwire.equality import are_equal


@pytest.mark.parametrize("kind", [np.array, pd.Series, pd.DataFrame, lambda n: {"a": np.array(n)}])
def test_arrays_and_frames(kind):
    assert are_equal(kind([1, 2]), kind([1, 2]))
    assert not are_equal(kind([1, 2]), kind([1, 3]))
    assert not are_equal(kind([1, 2]), kind([1, 2, 3]))


def test_what_can_be_neither_compared_nor_stored_equals_only_itself():
    locks = np.array([Lock(), Lock()])
    assert are_equal(locks, locks)
    assert not are_equal(locks, locks.copy())
