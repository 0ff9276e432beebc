"""The engine's programs, built with LangGraph, yield the same converted as on LangGraph's loop."""

import sys
import warnings

import pytest

from tests.converted.redirecting import on_the_engine
from tests.engine.engines import langgraph
from tests.engine.observing import first_difference
from tests.engine.test_programs import PROGRAMS, observe


@pytest.mark.parametrize(("path", "name"), PROGRAMS, ids=lambda it: getattr(it, "stem", it))
async def test_program(path, name):
    sys.modules["langgraph_names"] = langgraph()
    with warnings.catch_warnings(action="ignore"):
        theirs = await observe(path, name, "langgraph_names")
        with on_the_engine():
            ours = await observe(path, name, "langgraph_names")
    assert first_difference(ours, theirs) is None
