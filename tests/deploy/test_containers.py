"""Runs the container files' own commands and variables, as processes on the loopback interface."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from stepwire_server.settings import Settings
from tests.deploy.pages import ROOT
from tests.support.server import Server

KEY = "the-key-of-this-deployment"
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


IMAGE_ENV = dict(re.findall(r"(STEPWIRE_\w+)=(\S+)", *instructions("ENV")))


@pytest.fixture
def container(tmp_path):
    """Starts what the image would, with its volume in a temporary folder."""
    with ExitStack() as servers:

        def start(command=None, **variables):
            assert instructions("ENTRYPOINT") == ['["stepwire"]']
            env = IMAGE_ENV | variables
            (volume,) = instructions("VOLUME")
            url = env.pop("STEPWIRE_DATABASE_URL").replace(f"{volume}/", f"{tmp_path}/")
            command = command or json.loads(*instructions("CMD"))
            server = Server(tmp_path, url, command=command, env=env)
            servers.push(server)
            return server.spawn()

        yield start


def is_healthy(server):
    _, *arguments = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])
    env = os.environ | {"STEPWIRE_PORT": str(server.port)}
    check = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, check=False)
    return check.returncode == 0


def serves(server):
    server.wait_for_log("Listening on")
    assert is_healthy(server)
    assert server.http.get("/runs").status_code == 401
    server.http.headers["x-api-key"] = KEY
    return server


def test_the_image_does_not_start_without_credentials(container):
    server = container()
    assert server.wait_for_exit() != 0
    assert "STEPWIRE_API_KEYS" in server.log


def test_the_image_serves_the_examples_from_its_volume(container, tmp_path):
    server = serves(container(STEPWIRE_API_KEYS=KEY, STEPWIRE_HOST="127.0.0.1"))
    assert server.run("briefing", {"query": "Oslo"})["status"] == "success"
    assert (tmp_path / "stepwire.db").exists()
    assert server.stop() == 0
    assert not is_healthy(server)


def test_the_compose_services_make_a_cluster(container, postgres):
    here = {
        "STEPWIRE_API_KEYS": KEY,
        "STEPWIRE_DATABASE_URL": postgres.create_database(),
        "STEPWIRE_HOST": "127.0.0.1",
    }
    started = [
        container(SERVICES[name]["command"], **SERVICES[name]["environment"] | here)
        for name in ("server", "worker")
    ]
    server, worker = map(serves, started)
    assert server.run("briefing", {"query": "Oslo"})["status"] == "success"
    assert "stepwire_database_up 1" in worker.http.get("/metrics").text
    assert (server.stop(), worker.stop()) == (0, 0)


def test_compose_waits_for_the_drain_and_publishes_on_loopback_only():
    grace = Settings.model_fields["grace_seconds"].default
    for name in ("server", "worker"):
        assert int(SERVICES[name]["stop_grace_period"].removesuffix("s")) >= grace + 10
    published = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert published == ["127.0.0.1:8000:8000"]
