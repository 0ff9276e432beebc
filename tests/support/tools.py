"""Programs that some tests need."""

import os

import pytest


def require(found, what):
    """Skip visibly if something is missing, except in CI, where every test must run."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs {what}.")
    return found
