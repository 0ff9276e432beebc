import gc
import warnings

import pytest


@pytest.fixture(autouse=True, scope="module")
def _collect_shells():
    """`ShellToolMiddleware` leaves its pipes unclosed, which must not fail a later test."""
    yield
    with warnings.catch_warnings(action="ignore"):
        gc.collect()
