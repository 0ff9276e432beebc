"""A server with the console's test graphs, and a real Chromium pointed at it."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import PATIENCE, Server
from tests.support.tools import require

EXAMPLES = ("briefing", "approval", "research")
OWN_GRAPHS = (
    *("opener", "gated", "talker", "flood", "failing", "two_questions", "markup", "order"),
    *("caller", "small_tangle", "large_tangle"),
)


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    graphs = {name: f"stepwire_server.examples.{name}:graph" for name in EXAMPLES}
    graphs |= {name: f"{Path(__file__).with_name('graphs.py')}:{name}" for name in OWN_GRAPHS}
    path = tmp_path_factory.mktemp("console") / "stepwire.json"
    path.write_text(json.dumps({"graphs": graphs}))
    return path


@pytest.fixture(scope="module")
def server(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, f"sqlite:///{folder}/stepwire.db", config=config) as server:
        yield server


# Playwright keeps an event loop running in this thread, so it mustn't outlive these modules.
@pytest.fixture(scope="module")
def browser():
    chromium = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A page on which an uncaught error, an alert or a breach of the policy fails the test."""
    faults = []

    def logged(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("console", logged)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield page
    assert not faults
