import json
from pathlib import Path

import pytest

from tests.cli.terminal import Shell

GRAPHS = Path(__file__).with_name("imported_graphs.py")


@pytest.fixture
def shell(tmp_path):
    """In a project's folder, which is also that of `start_server`."""
    graphs = {
        name: f"{GRAPHS}:{name}"
        for name in ("approval", "notes", "rebuilt", "ported", "unrelated", "payment", "held")
    }
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": graphs}))
    with Shell(tmp_path) as shell:
        shell.env["LANGSMITH_TRACING"] = "false"
        yield shell


@pytest.fixture
def source(new_database):
    """Of the same kind as `new_database`."""
    return _source(new_database())


@pytest.fixture
def file_source(tmp_path):
    (tmp_path / "source").mkdir()
    return _source(f"sqlite:///{tmp_path}/source/check points#1.db")


@pytest.fixture
def postgres_source(postgres):
    return _source(postgres.create_database())


def _source(url):
    for needed in ("langgraph.checkpoint.postgres", "langgraph.checkpoint.sqlite"):
        pytest.importorskip(needed)
    from tests.importing.sources import Source

    return Source(url)
