import json
from functools import partial
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.server import Server

GRAPHS = """steps parallel counter questions approval two_questions nested blocking_subgraph failing
flood async_flood sync_wait blocking poison echo odd unstorable chat nested_chat typed memory
functional retried stubborn blocking_fan_out late_write to_thread asks_and_waits validated
unresolved busy_loop typed_questions keyed"""


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    source = Path(__file__).with_name("graphs.py")
    path = tmp_path_factory.mktemp("project") / "stepwire.json"
    path.write_text(json.dumps({"graphs": {name: f"{source}:{name}" for name in GRAPHS.split()}}))
    return path


@pytest.fixture(scope="module")
def server(new_database, config):
    """One server for a module's tests, on each kind of database."""
    with Server(config.parent, new_database(), config=config) as running:
        yield running


@pytest.fixture
def own_server(start_server, new_database, config):
    """Starts a server that the test may kill, on each kind of database."""
    return partial(start_server, new_database(), config=config)


@pytest.fixture
def thread():
    return str(uuid4())
