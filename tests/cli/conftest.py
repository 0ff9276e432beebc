import json

import pytest

from stepwire import StateGraph
from tests.cli import graphs
from tests.cli.terminal import Shell
from tests.support.server import Server

NAMES = [name for name, value in vars(graphs).items() if isinstance(value, StateGraph)]


def write_config(folder):
    config = folder / "stepwire.json"
    config.write_text(json.dumps({"graphs": {name: f"{graphs.__file__}:{name}" for name in NAMES}}))


@pytest.fixture
def shell(tmp_path):
    """In an empty folder."""
    with Shell(tmp_path) as shell:
        yield shell


@pytest.fixture
def project(shell):
    """In a project's folder, with no server."""
    write_config(shell.folder)
    return shell


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_config(folder)
    with Server(folder, f"sqlite:///{folder}/stepwire.db") as server:
        yield server


@pytest.fixture
def remote(shell, server):
    """In an empty folder, with the URL of a server."""
    shell.env["STEPWIRE_URL"] = server.url
    return shell


@pytest.fixture
def gate(tmp_path):
    """The graphs `held` and `stuck` wait until this file exists."""
    path = tmp_path / "gate"
    yield path
    path.touch()
