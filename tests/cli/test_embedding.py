"""What the embedding page promises beyond its examples."""

import subprocess
import sys

from stepwire import Command
from stepwire_client import Client
from stepwire_server import SqlSaver
from tests.cli import graphs
from tests.cli.terminal import CTRL_C

HOST_APP = f"""
from contextlib import asynccontextmanager
from runpy import run_path

from fastapi import FastAPI

from stepwire_server import create_app

agents = create_app(graphs={{"draining": run_path({graphs.__file__!r})["draining"]}})


@asynccontextmanager
async def lifespan(app):
    async with agents.state.service:
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/agents", agents)
"""


def test_a_mounted_service_drains_with_its_app_and_goes_on_at_the_next_start(shell):
    (shell.folder / "main.py").write_text(HOST_APP)
    command = f"uvicorn main:app --port {shell.port} --timeout-graceful-shutdown 1"
    first = shell.line(command).expect("Uvicorn running")
    with Client(f"{shell.url}/agents") as client:
        run = client.start("draining", {"value": 0}, stream_mode="custom")
        events = client.stream(run)
        assert next(events).payload == "holding"
        first.type(CTRL_C).exit_code()
        shell.line(command).expect("Uvicorn running")
        restart, end = events
    assert (restart.payload["reason"], end.payload["status"]) == ("shutdown", "success")


async def test_a_thread_outlives_its_saver(new_database):
    url, config = new_database(), {"configurable": {"thread_id": "t"}}
    with SqlSaver(url) as saver:
        await graphs.ask.compile(checkpointer=saver).ainvoke({"value": 0}, config)
    with SqlSaver(url) as saver:
        graph = graphs.ask.compile(checkpointer=saver)
        await graph.ainvoke(Command(resume="a"), config)
        assert graph.get_state(config).values["log"] == ["a"]


def test_the_saver_is_imported_without_the_web_framework():
    check = "import sys; from stepwire_server import SqlSaver; assert 'fastapi' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
