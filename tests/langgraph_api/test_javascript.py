"""The JavaScript SDK and both React hooks, against a real server. The flows are in js/flows."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.langgraph_api.chatting import Gate, all_flavours
from tests.support.tools import require

PROJECT = Path(__file__).with_name("js")

pytestmark = pytest.mark.parametrize("js_client", ["sdk", "classic-hook", "event-hook"])


@pytest.fixture(scope="module")
def node():
    program = require(shutil.which("node"), "Node.js")
    if not (PROJECT / "node_modules").exists():
        npm = require(shutil.which("npm"), "npm")
        command = [npm, "install", "--no-audit", "--no-fund", "--ignore-scripts"]
        subprocess.run(command, cwd=PROJECT, check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program, "main.js"], cwd=PROJECT, text=True, **pipes) as process:
        yield process
        process.kill()


def play(node, server, client, flow):
    def exchange(message):
        print(json.dumps(message), file=node.stdin, flush=True)
        return json.loads(node.stdout.readline())

    answer = exchange({"client": client, "flow": flow, "url": f"{server.url}/langgraph"})
    while "restart" in answer:
        Gate(server, answer["gate"]).restart_server(answer["restart"])
        answer = exchange({})
    assert answer["failure"] is None, answer["failure"]


@all_flavours
@pytest.mark.parametrize("flow", ["chat", "approval", "edit"])
def test_conversation(node, server, js_client, flow):
    play(node, server, js_client, flow)


@pytest.mark.parametrize(
    "flow", ["reload", "stop", "doubleText", "failure", "subgraph", "shutdown", "crash"]
)
def test_disturbance(node, server, js_client, flow):
    play(node, server, js_client, flow)
