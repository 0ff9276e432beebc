"""Each function in programs/ yields the same on both engines, with only the import changed."""

import ast
import inspect
import sys
import warnings
from functools import cache
from pathlib import Path
from types import ModuleType

import pytest

from tests.engine.engines import langgraph
from tests.engine.observing import first_difference, plain

PROGRAMS = [
    (path, node.name)
    for path in sorted(Path(__file__).with_name("programs").glob("[!_]*.py"))
    for node in ast.parse(path.read_text()).body
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("try_")
]


@cache
def load(path, engine):
    source = path.read_text().replace("from stepwire import", f"from {engine} import")
    module = sys.modules[f"{path.stem}_on_{engine}"] = ModuleType(f"{path.stem}_on_{engine}")
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


async def observe(path, name, engine):
    program = getattr(load(path, engine), name)()
    if inspect.isasyncgen(program):
        return [plain(item) async for item in program]
    return [plain(item) for item in program]


@pytest.mark.parametrize(("path", "name"), PROGRAMS, ids=lambda it: getattr(it, "stem", it))
async def test_program(path, name):
    sys.modules["langgraph_names"] = langgraph()
    ours = await observe(path, name, "stepwire")
    assert ours
    with warnings.catch_warnings(action="ignore"):
        theirs = await observe(path, name, "langgraph_names")
    assert first_difference(ours, theirs) is None
