"""What holds for the console as a whole: its files, keys, keyboard, themes and users' text."""

import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.graphs import MARKUP
from tests.console.helpers import TIMED, expect_status, open_tab, press, visit, watch
from tests.support.server import Server

KEY = "alice-key-0123456789"


def folder_of(server):
    return re.search(r'src="(console/\w+)/main.js"', server.http.get("/").text)[1]


def test_files_come_with_a_strict_policy(server):
    for path, kind in [("/", "text/html"), (f"/{folder_of(server)}/main.js", "text/javascript")]:
        response = server.http.get(path)
        assert response.headers["content-type"].startswith(kind)
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]


def test_a_second_visit_fetches_no_file_but_the_page(page, server):
    visit(page, server, "inbox")
    page.get_by_role("heading", name="Inbox").wait_for()
    page.reload()
    page.get_by_role("heading", name="Inbox").wait_for()
    entries = page.evaluate("performance.getEntries().map((entry) => entry.toJSON())")
    fetched = [entry["name"] for entry in entries if entry.get("transferSize")]
    assert page.url in fetched
    assert not [name for name in fetched if name.endswith((".js", ".css"))]


@pytest.mark.parametrize(
    "path", ["{}/missing.js", "{}/api", "{}/%2e%2e/__init__.py", "{}/%00", "console/old/main.js"]
)
def test_only_its_own_files_are_served(server, path):
    assert server.http.get(f"/{path.format(folder_of(server))}").status_code == 404


@pytest.mark.parametrize(
    ("section", "id", "text"),
    [("runs", "x", "There is no run"), ("graphs", "x", "no graph 'x'"), ("x", "", "no page")],
)
def test_a_wrong_address_is_explained(page, server, section, id, text):
    visit(page, server, section, id)
    expect(page.get_by_role("main")).to_contain_text(text)


def test_it_works_under_a_prefix_and_asks_nothing_of_other_places(page, config, tmp_path):
    command = ("mounted:app", "--app-dir", str(Path(__file__).parent))
    server = Server(tmp_path, f"sqlite:///{tmp_path}/a.db", command=command, config=config)
    server.launcher = [sys.executable, "-m", "uvicorn"]
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with ExitStack() as stack:
        stack.push(server).spawn().wait_for_log("Uvicorn running")
        page.goto(f"{server.url}/team/agents/")
        page.get_by_label("query").fill("Oslo")
        press(page, "Start run")
        expect_status(page, "success")
    assert [url for url in asked if not url.startswith(f"{server.url}/team/agents/")] == []


def test_a_key_is_asked_for_once_and_can_be_forgotten(page, start_server, config):
    server = start_server(config=config, api_keys=f"alice:{KEY}")
    page.goto(server.url)
    key = page.get_by_label("API key")
    expect(key).to_be_focused()
    page.keyboard.press("Escape")
    key.fill("wrong")
    key.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The server refused that key.")
    key.fill(f" {KEY} ")
    key.press("Enter")

    page.get_by_label("query").fill("Oslo")
    press(page, "Start run")
    expect_status(page, "success")
    page.reload()
    expect(page.locator(".task")).to_have_count(4)
    press(page, "Forget key")
    expect(key).to_be_visible()


def test_the_sidebar_says_that_the_server_is_away_and_follows_its_graphs(
    page, start_server, tmp_path
):
    def serve(name):
        graphs = {name: f"stepwire_server.examples.{name}:graph"}
        (tmp_path / "graphs.json").write_text(json.dumps({"graphs": graphs}))
        return tmp_path / "graphs.json"

    server, sidebar = start_server(config=serve("briefing")), page.get_by_role("navigation")
    visit(page, server, "inbox")
    expect(sidebar.locator(".graphs")).to_have_text("briefing")
    server.kill()
    expect(sidebar).to_contain_text("The server can't be reached.")
    serve("approval")
    server.start()
    expect(sidebar.locator(".graphs")).to_have_text("approval")
    expect(sidebar).not_to_contain_text("can't be reached")


def tab_to(page, target, key="Tab"):
    target.wait_for()
    for _ in range(40):
        page.keyboard.press(key)
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"The keyboard never reached {target}.")


def test_a_run_is_started_answered_and_inspected_by_keyboard(page, server):
    page.goto(server.url)
    page.get_by_label("query").wait_for()
    tab_to(page, page.get_by_role("link", name="approval"), "Shift+Tab")
    page.keyboard.press("Enter")
    for label, text in [("request", "a refund"), ("Your answer", "yes")]:
        tab_to(page, page.get_by_role("textbox", name=label))
        page.keyboard.type(f"{text}\n")
    expect_status(page, "success")

    tab_to(page, page.get_by_role("listbox"))
    page.keyboard.press("End")
    expect(page.get_by_role("region", name="Details")).to_contain_text("outcomesent")
    page.keyboard.press("Escape")
    expect(page.get_by_role("region", name="Details")).to_be_hidden()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("tabpanel", name="Output")).to_contain_text("a refund")


def test_the_theme_follows_the_system_until_one_is_chosen(page, server):
    dark, light = "rgb(13, 15, 20)", "rgb(246, 247, 249)"
    page.emulate_media(color_scheme="dark")
    visit(page, server, "inbox")
    expect(page.locator("body")).to_have_css("background-color", dark)
    press(page, "Theme: auto")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_markup_is_shown_as_text_and_fits_a_narrow_screen(page, server):
    text = f"{MARKUP}<script>alert(2)</script>\u202e{'w' * 300}"
    page.set_viewport_size({"width": 390, "height": 800})

    def check(scope, shown=text):
        expect(scope).to_contain_text(shown)
        expect(page.locator("main :is(img, b, script)")).to_have_count(0)
        assert page.get_by_role("main").evaluate("main => main.scrollWidth <= main.clientWidth")

    run = server.run("markup", {"gate": "shut", "text": text}, thread_id=MARKUP, **TIMED)
    visit(page, server, "inbox")
    check(page.get_by_role("article", name=MARKUP))
    watch(page, server, run)
    check(page.locator(".drawing"), "<i>label")
    check(open_tab(page, "Timeline"), MARKUP)
    check(open_tab(page, "Messages"))
    check(open_tab(page, "Output"))
    check(open_tab(page, "Events"), "<img src=x")

    page.get_by_label("Your answer").fill(text)
    press(page, "Send answer")
    check(page.get_by_role("alert"))
    visit(page, server, "threads", MARKUP)
    check(page.locator(".history"), "__proto__kept")
    visit(page, server, "threads")
    check(page.get_by_role("table").filter(has_text="Latest run"), MARKUP)
