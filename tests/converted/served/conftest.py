import json
from functools import partial
from pathlib import Path

import pytest

from tests.support.mock_llm import MockLLM
from tests.support.server import Server

QUIET = {"LANGSMITH_TRACING": "false"}
GRAPHS = """steps questions parallel_questions nested_questions typed_question guarded
nested_guarded blocking_subgraph failing memory odd chat fan_out delta functional
factory whoami misbehaving exiting with_defaults native_with_defaults with_typed_dict"""


def _config(folder, graphs):
    pytest.importorskip("langgraph")
    path = folder / "langgraph.json"
    here = Path(__file__).parent
    targets = {name: str(here / target) for name, target in graphs.items()}
    path.write_text(json.dumps({"dependencies": ["."], "graphs": targets, "env": QUIET}))
    return path


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    graphs = {name: f"hosted_graphs.py:{name}" for name in GRAPHS.split()}
    native = {"native": "hosted_graphs.py:native"}
    return _config(tmp_path_factory.mktemp("project"), graphs | native)


@pytest.fixture(scope="module")
def server(project, tmp_path_factory):
    """One server for a module's tests."""
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, f"sqlite:///{folder}/stepwire.db", config=project) as running:
        yield running


@pytest.fixture
def own_server(start_server, project):
    """Starts a server that the test may kill."""
    return partial(start_server, config=project)


@pytest.fixture
def llm():
    with MockLLM() as running:
        yield running


@pytest.fixture
def agent_server(start_server, new_database, llm, tmp_path):
    """Started with no option, in a folder that has a `langgraph.json`."""
    pytest.importorskip("langchain")
    pytest.importorskip("langchain_openai")
    _config(tmp_path, {"agent": "hosted_agent.py:graph"})
    return start_server(new_database(), env=llm.env)
