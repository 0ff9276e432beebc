"""An installed Stepwire serves a user's own project, from anywhere."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.server import Server
from tests.support.tools import require

ROOT = Path(__file__).parents[2]
SOURCES = ("app", "engine", "migrations", "pyproject.toml", "README.md", "LICENSE")

GRAPH = """
from app.words import GREETING
from stepwire import START, StateGraph

graph = StateGraph(dict).add_node("greet", lambda state: {"text": GREETING + state["name"]})
graph.add_edge(START, "greet")
"""


def run(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


@pytest.fixture
def checkout(tmp_path):
    """A copy, so that building leaves nothing behind."""
    copy, ignored = tmp_path / "checkout", shutil.ignore_patterns("*.egg-info", "__pycache__")
    copy.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=ignored)
        else:
            shutil.copy(ROOT / name, copy)
    return copy


def as_wheel(checkout, pip):
    run(*pip, "wheel", "--no-deps", "--wheel-dir", checkout / "dist", checkout)
    return next(checkout.glob("dist/stepwire-*.whl"))


def from_git(checkout, _):
    require(shutil.which("git"), "git")
    shutil.copy(ROOT / ".gitignore", checkout)
    run("git", "init", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m",
        "Test",
        cwd=checkout,
    )
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", [as_wheel, from_git])
def test_it_serves_a_project_that_has_its_own_app_package(source, checkout, tmp_path):
    environment, project = tmp_path / "environment", tmp_path / "project"
    run(sys.executable, "-m", "venv", environment)
    pip = (environment / "bin/python", "-m", "pip")
    run(*pip, "install", "--no-deps", source(checkout, pip))
    shutil.rmtree(checkout)
    # The dependencies are borrowed. The path to this checkout, being in a .pth file, is not.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    (project / "app").mkdir(parents=True)
    (project / "app/__init__.py").touch()
    (project / "app/words.py").write_text("GREETING = 'Hello, '")
    (project / "app/graph.py").write_text(GRAPH)
    config = project / "stepwire.json"
    config.write_text(json.dumps({"graphs": {"hello": "./app/graph.py:graph"}}))
    server = Server(tmp_path, "sqlite:///stepwire.db", config=config)
    server.launcher = [environment / "bin/stepwire"]
    with server:
        assert server.run("hello", {"name": "Oslo"})["output"] == {"text": "Hello, Oslo"}
        assert "<title>" in server.http.get("/").text
