"""Ways to get around the console, as a reader would."""

from urllib.parse import quote
from uuid import uuid4

from playwright.sync_api import expect

TIMED = {"stream_mode": ["values", "updates", "messages", "custom", "debug"], "subgraphs": True}


def visit(page, server, section, id=""):
    page.goto(f"{server.url}/#/{section}/{quote(id, safe='')}")


def watch(page, server, run):
    visit(page, server, "runs", run["run_id"])
    return run


def new_gate():
    return uuid4().hex


def open_gate(server, gate):
    server.run("opener", {"gate": gate})


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel", name=name)


def expect_status(page, status):
    expect(page.locator(".page-header .badge")).to_have_text(status)


def expect_nodes(page, **statuses):
    for node, status in statuses.items():
        expect(page.locator(f"[data-node='{node}']")).to_have_attribute("data-status", status)


def shown_run(page, server):
    """The run whose page is open, once it has succeeded."""
    expect_status(page, "success")
    return server.get(f"/runs/{page.url.partition('?')[0].rpartition('/')[2]}")
