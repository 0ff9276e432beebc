"""The engine's properties of stopping anywhere hold for random graphs that LangGraph built."""

import pytest

from tests.converted.sessions import ConvertedSession
from tests.engine.test_recovery import *  # noqa: F403


@pytest.fixture
def new_session():
    return ConvertedSession
