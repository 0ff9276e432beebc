"""Projects as users lay them out, each loaded in a process of its own."""

import json
import shutil
import subprocess
import sys

import pytest

LOAD = """
import asyncio, json, logging, sys
from stepwire_server.errors import StartupError
from stepwire_server.graphs.config_file import find_project
from stepwire_server.graphs.loading import load_graphs

logging.basicConfig()
try:
    graphs = asyncio.run(load_graphs(find_project(None)))
except StartupError as error:
    sys.exit(f"Error: {error}")
print(json.dumps({name: sorted(graph.node_names)[0] for name, graph in graphs.items()}))
"""


def graph_file(label="__name__", prelude=""):
    """A module whose graph has one node, named by the expression `label`."""
    return f"""
from stepwire import START, MessagesState, StateGraph
{prelude}
builder = StateGraph(MessagesState).add_node({label}, lambda state: None).add_edge(START, {label})
graph = builder.compile()
"""


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def attempt(folder, files, setup=""):
    write(folder, files)
    command = [sys.executable, "-P", "-c", setup + LOAD]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def load(folder, files):
    """The label of each graph."""
    done = attempt(folder, files)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(folder, files, setup=""):
    done = attempt(folder, files, setup)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: "), done.stderr
    return done.stderr


def config(**targets):
    return {"stepwire.json": {"graphs": targets}}


LAYOUTS = {
    "a package named app": (
        "app/main.py",
        {"app/__init__.py": "", "app/words.py": ""},
        "from app import words; from . import words as same; assert same is words",
        "app.main",
    ),
    "src": (
        "src/agent/main.py",
        {"src/agent/__init__.py": "", "src/agent/words.py": ""},
        "import agent.words",
        "agent.main",
    ),
    "src without __init__": (
        "src/agent/main.py",
        {"src/agent/words.py": ""},
        "from agent import words; from . import words as same; assert same is words",
        "agent.main",
    ),
    "a package deep in the project": (
        "backend/lib/agent/main.py",
        {"backend/lib/agent/__init__.py": "", "backend/lib/agent/words.py": ""},
        "import agent.words",
        "agent.main",
    ),
    "a package's own file": ("agent/__init__.py", {}, "", "agent"),
    "a script with neighbours": (
        "studio/main.py",
        {"studio/words.py": ""},
        "import words",
        "studio.main",
    ),
    "a project that is a package": (
        "main.py",
        {"__init__.py": "", "words.py": ""},
        "from . import words",
        "stepwire_project.main",
    ),
    "a library's name": ("json.py", {}, "import json; json.loads('1')", "stepwire_project.json"),
    "spaces and accents": ("mes agents/café-1.py", {}, "", "mes agents.café-1"),
    "a dot in the name": ("main.v2.py", {}, "", "stepwire_project_main_2e_v2_2e_py"),
    "asyncio.run on import": (
        "main.py",
        {},
        "import asyncio; asyncio.run(asyncio.sleep(0))",
        "main",
    ),
}


@pytest.mark.parametrize(("path", "files", "prelude", "module"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_file_is_imported_as_its_project_would(tmp_path, path, files, prelude, module):
    files = files | {path: graph_file(prelude=prelude)} | config(g=f"./{path}:graph")
    assert load(tmp_path, files) == {"g": module}


def test_names_depend_on_neither_the_projects_place_nor_the_order_of_its_graphs(tmp_path):
    paths = {"a": "a/graph.py", "b": "b/graph.py", "c": "json.py", "d": "../outside/json.py"}
    targets = {name: f"{path}:graph" for name, path in paths.items()}
    files = dict.fromkeys(paths.values(), graph_file())
    first = load(tmp_path / "one" / "project", files | config(**targets))
    shutil.move(tmp_path / "one", tmp_path / "two")
    moved = (tmp_path / "two" / "project").rename(tmp_path / "two" / "renamed")
    assert load(moved, config(**dict(reversed(targets.items())))) == first
    assert len(set(first.values())) == len(paths)


def test_a_file_is_executed_once_however_it_is_named(tmp_path):
    counted = graph_file(prelude="import sys; assert not hasattr(sys, 'seen'); sys.seen = True")
    targets = config(a="./pkg/g.py:graph", b="pkg.g:builder", c=" .\\pkg\\g.py : graph ")
    assert set(load(tmp_path, {"pkg/g.py": counted} | targets).values()) == {"pkg.g"}


@pytest.mark.parametrize("module", ["tools.py", "tools/__init__.py"])
def test_two_folders_whose_imports_would_be_mixed_up_are_refused(tmp_path, module):
    files = {f"{folder}/{module}": "" for folder in "ab"}
    files |= {f"{folder}/main.py": graph_file(prelude="import tools") for folder in "ab"}
    said = refusal(tmp_path, files | config(a="a/main.py:graph", b="b/main.py:graph"))
    assert "have a module 'tools'" in said


def test_local_dependencies_and_env_are_in_place_before_the_import(tmp_path, monkeypatch):
    monkeypatch.setenv("KEPT", "environment")
    prelude = "import os, shared, plain"
    files = {
        "main.py": graph_file("os.environ['WORD'] + ' ' + os.environ['KEPT']", prelude),
        "libs/one/src/shared/__init__.py": "",
        "libs/plain/__init__.py": "",
        ".env.dev": "\ufeffWORD='café'\r\nKEPT=file\r\n",
    }
    content = {
        "graphs": {"g": {"path": "./main.py:graph", "description": "A graph"}},
        "dependencies": [".", "./libs/one", "./libs/plain", "some-package>=1"],
        "env": ".env.dev",
    }
    assert load(tmp_path, files | {"langgraph.json": content}) == {"g": "café environment"}
    content["env"] = {"WORD": 7}
    assert load(tmp_path, {"langgraph.json": content}) == {"g": "7 environment"}


def test_stepwire_json_goes_before_langgraph_json(tmp_path):
    files = {"main.py": graph_file(), "langgraph.json": {"graphs": {"theirs": "main.py:graph"}}}
    assert list(load(tmp_path, files | config(ours="main.py:graph"))) == ["ours"]


def test_unsupported_keys_are_named(tmp_path):
    extras = {"store": {"path": "a.py:b"}, "http": {"mount_prefix": "/a", "disable_mcp": True}}
    content = {"graphs": {"g": "main.py:graph"}, "auth": None, "env": ".env", **extras}
    done = attempt(tmp_path, {"main.py": graph_file(), "langgraph.json": content})
    assert done.returncode == 0
    assert "no effect: ['http.mount_prefix', 'store.path']" in done.stderr
    assert "There is no env file" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_is_read(tmp_path, encoding):
    text = '{\r\n"graphs": {"cafe\u0301": "./main.py:graph"}\r\n}\r\n'
    files = {"main.py": graph_file(), "stepwire.json": text.encode(encoding)}
    assert load(tmp_path, files) == {"café": "main"}


def keyed(**keys):
    return {"stepwire.json": {"graphs": {"g": "main.py:graph"}, **keys}}


REFUSALS = {
    "a trailing comma": ({"stepwire.json": '{\n"graphs": {"a": "b",}}'}, "line 2 column 21"),
    "a repeated key": ({"stepwire.json": '{"graphs": {"a": "", "a": ""}}'}, "'a' appears twice"),
    "Latin-1": ({"stepwire.json": '{"é": 1}'.encode("latin-1")}, "is not UTF-8"),
    "no graphs": ({"stepwire.json": "[]"}, "must list graphs"),
    "no path": (config(g={"file": "main.py"}), "'g' needs a path"),
    "no attribute named": (config(g="./main.py"), "Write it as ./file.py:attribute"),
    "no such attribute": (config(g="main.py:agent"), "main.py has no attribute 'agent'"),
    "no such file": (config(g="mian.py:graph"), "There is no file"),
    "JavaScript": (config(g="./agent.ts:graph"), "written in Python"),
    "a bad name": (config(**{"a/b": "main.py:graph"}), "The graph name 'a/b'"),
    "not a graph": (config(g="main.py:START"), "It is a builtins.str"),
    "a syntax error": ({"main.py": "x = 1\ndef f(:\n"}, 'main.py", line 2'),
    "an exception": ({"main.py": "\n\n1 / 0"}, 'main.py", line 3'),
    "an exit": ({"main.py": "raise SystemExit('Set the key.')"}, "SystemExit: Set the key."),
    "a runtime factory": ({"main.py": "def graph(runtime): ..."}, "takes ['runtime']"),
    "a factory that needs a run": (
        {"main.py": "def graph(config): config['configurable']['model']"},
        "called at start too",
    ),
    "auth": (keyed(auth={"path": "./auth.py:auth"}), "'auth' protects something"),
    "encryption": (keyed(encryption={"path": "./e.py:e"}), "'encryption' protects something"),
    "a custom app": (keyed(http={"app": "./web.py:app"}), "'http.app' protects something"),
    "closed routes": (keyed(http={"disable_store": True}), "'http.disable_store' protects"),
    "a setting in env": (keyed(env={"STEPWIRE_API_KEYS": "k"}), "sets STEPWIRE_API_KEYS"),
    "an encryption key": (keyed(env={"LANGGRAPH_AES_KEY": "k"}), "not used here"),
    "a bad env line": (keyed(env="vars") | {"vars": "A=1\nB 2\n"}, "Line 2 of"),
    "a missing dependency": (keyed(dependencies=["./gone"]), "'./gone' is missing"),
}


@pytest.mark.parametrize(("files", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_a_project_that_cannot_be_served_is_refused_with_the_cause(tmp_path, files, cause):
    said = refusal(tmp_path, {"main.py": graph_file()} | keyed() | files)
    assert cause in said
    assert "stepwire_server" not in said


def test_an_error_names_its_line_in_a_folder_that_is_named_like_a_library(tmp_path):
    said = refusal(tmp_path / "concurrent_agents", {"main.py": "{}['missing']"} | keyed())
    assert 'main.py", line 1' in said


def test_without_langgraph_the_error_says_what_to_install(tmp_path):
    files = {"main.py": "from langgraph.graph import StateGraph"} | keyed()
    said = refusal(tmp_path, files, "import sys; sys.modules['langgraph'] = None")
    assert "pip install 'stepwire[langgraph]'" in said


def test_native_graphs_load_without_importing_langgraph(tmp_path):
    check = "import atexit, sys; atexit.register(lambda: print('langgraph' in sys.modules))"
    assert attempt(tmp_path, {"main.py": graph_file()} | keyed(), check).stdout.endswith("False\n")


FACTORIES = """
from contextlib import asynccontextmanager
from stepwire import START, MessagesState, StateGraph

def saying(text, node="say"):
    reply = lambda state: {"messages": [{"role": "assistant", "content": text}]}
    return StateGraph(MessagesState).add_node(node, reply).add_edge(START, node)

def configured(config):
    given = config["configurable"]
    return saying(given.get("word", ""), given.get("node", "say"))

opened = []

@asynccontextmanager
async def managed():
    opened.append("open")
    yield saying(" ".join(opened))
    opened.append("close")
"""


def test_factories_that_take_a_config_or_manage_a_resource_build_each_run(tmp_path, start_server):
    names = {name: f"main.py:{name}" for name in ("configured", "managed")}
    write(tmp_path, {"main.py": FACTORIES} | config(**names))
    server = start_server()

    def run(graph, **configurable):
        return server.run(graph, {"messages": []}, config={"configurable": configurable})

    assert run("configured", word="hei")["output"]["messages"][0]["content"] == "hei"
    assert run("managed")["output"]["messages"][0]["content"] == "open close open"
    assert "built the nodes ['other']" in run("configured", node="other")["error"]["message"]
