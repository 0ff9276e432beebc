"""Times the console's pages in Chromium, on small and large inputs, on an idle server.

python -m benchmarks.service.console [WORD]

With a word, only the rows whose titles hold it.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.service import console_graphs, servers
from benchmarks.service.graphs import prose
from benchmarks.service.report import markdown
from stepwire_client import Client

SAMPLES = 3
MEGABYTE = " ".join(map(prose, range(2500)))[: 10**6]
ZERO = {"count": 0}
FORM_OPTIONS = {
    "stream_mode": ["values", "updates", "messages", "custom", "debug"],
    "subgraphs": True,
}
"""What a run records if it is started in the console."""

# Runs in the page, from before its own scripts. A frame's callbacks come before its layout and its
# paint, so what they find is on the screen by the next frame.
STOPWATCH = """
window.stopwatch = async ({ selector, count, text }, began = performance.now()) => {
  let [last, pause] = [began, 0];
  for (let isShown = false; last - began < 20_000; ) {
    await new Promise(requestAnimationFrame);
    pause = Math.max(pause, performance.now() - last);
    last = performance.now();
    if (isShown) return [last - began, pause];
    const found = document.querySelectorAll(selector);
    isShown = found.length >= count && found[found.length - 1].textContent.includes(text);
  }
  throw new Error(`The page never showed ${count} of ${selector}, ending with "${text}".`);
};
window.loaded = stopwatch({ selector: "main:has(.box) .primary", count: 1, text: "Start" }, 0);
"""
VISIT = "([address, shown]) => { location.hash = address; return stopwatch(shown); }"
RESTING = "#/inbox", {"selector": ".empty", "count": 1, "text": "Nothing is waiting"}


@dataclass
class Case:
    """The page at `address()` is whole once it has `count` of `selector`, the last with `text`."""

    title: str
    address: Callable[[], str]
    selector: str
    text: str
    count: int = 1


def graphs(client):
    for title, name in [
        ("5 nodes", "five_steps"),
        ("a chain of 1,000 nodes", "long_chain"),
        ("1,000 nodes with branches, cycles and subgraphs", "branching"),
    ]:
        (graph,) = [graph for graph in client.graphs() if graph.name == name]
        address = partial("#/graphs/{}".format, name)
        yield Case(f"Draw {title}", address, ".box", "", len(graph.nodes))


def threads(client):
    def address(graph, *inputs):
        @cache
        def prepare():
            thread_id = None
            for input in inputs:
                run = client.run(graph, input, thread_id=thread_id)
                assert run.status == "success", run
                thread_id = run.thread_id
            return f"#/threads/{thread_id}"

        return prepare

    def chat(length):
        """Eight turns fill a page of small states. The first brings the rest of the messages."""
        said = [{"role": "user", "content": prose(number)} for number in range(length - 8)]
        return address("chat", {"messages": said[7:]}, *({"messages": [one]} for one in said[:7]))

    for title, thread, count, last in [
        ("5 steps", address("five_steps", ZERO), 7, -1),
        ("a 1 MB state", address("five_steps", *[ZERO | {"text": MEGABYTE}] * 3), 5, 15),
        ("10,000 checkpoints", address("loop", ZERO | {"until": 9998}), 20, 9979),
        ("a chat of 400 messages", chat(400), 20, 3),
        ("a chat of 4,000 messages", chat(4000), 3, 20),
    ]:
        yield Case(f"Open a thread: {title}", thread, ".step-number", str(last), count)


def runs(client):
    def live(tab, graph):
        return lambda: f"#/runs/{client.start(graph, {'count': 20_000}).run_id}?tab={tab}"

    def ended(tab, graph, input, **options):
        return cache(lambda: f"#/runs/{client.run(graph, input, **options).run_id}?tab={tab}")

    counter, text = "[aria-label=Mode]", (".message .body", "word " * 20_000)
    yield Case("Follow 20,000 events", live("Events", "events"), counter, "custom 20,000")
    yield Case("Follow 20,000 tokens", live("Messages", "tokens"), *text)
    yield Case("Follow 20,000 tokens, written over 2 s", live("Messages", "paced"), *text)
    flood = ended("Events", "events", {"count": 200_000})
    yield Case("Open a run: 200,000 events", flood, counter, "custom 200,000")
    for title, *call in [
        ("5 steps", "five_steps", ZERO),
        ("5 steps on a 1 MB state", "five_steps", ZERO | {"text": MEGABYTE}),
        ("a chain of 1,000 nodes", "long_chain", ZERO),
        ("10,000 steps", "loop", ZERO | {"until": 10_000}),
        ("2,000 subgraphs side by side", "sends", {"count": 2000}),
    ]:
        address = ended("Timeline", *call, **FORM_OPTIONS)
        yield Case(f"Open a run: {title}", address, "[data-node=__end__][data-status=done]", "end")


def lists(client):
    @cache
    def fill():
        inputs = [ZERO] * 975 + [ZERO | {"text": MEGABYTE}] * 25
        for run in [client.start("five_steps", input) for input in inputs]:
            assert client.wait(run).status == "success"

    def address(section):
        fill()
        return f"#/{section}"

    for section in ("runs", "threads"):
        title = f"List 1,000 {section}, the newest 25 with 1 MB states"
        yield Case(title, partial(address, section), "tbody tr", "five_steps", 25)


def new_page(browser):
    """With a cache of its own."""
    page = browser.new_page()
    page.add_init_script(STOPWATCH)
    return page


def load(page, url):
    page.goto("about:blank")
    page.goto(f"{url}/#/graphs/five_steps", wait_until="commit")
    return page.evaluate("loaded")


def cold_load(browser, url):
    with new_page(browser) as page:
        return load(page, url)


def visit(page, case):
    page.evaluate(VISIT, RESTING)
    shown = {"selector": case.selector, "count": case.count, "text": case.text}
    return page.evaluate(VISIT, [case.address(), shown])


def measure(browser, client, word):
    page = new_page(browser)
    load(page, client.url)
    works = {
        "Load the console, with an empty cache": partial(cold_load, browser, client.url),
        "Load it again": partial(load, page, client.url),
    }
    for group in (graphs, threads, runs, lists):
        works |= {case.title: partial(visit, page, case) for case in group(client)}
    for title, work in works.items():
        if word in title:
            times = zip(*(work() for _ in range(SAMPLES)), strict=True)
            yield [title, *(f"{median(column):,.0f}" for column in times)]


def main(word=""):
    with tempfile.TemporaryDirectory() as root, sync_playwright() as playwright:
        launch = servers.stepwire(root)
        launch = replace(
            launch,
            source=Path(console_graphs.__file__),
            graphs=console_graphs.__all__,
            env=launch.env | {"PYTHONPATH": str(Path(__file__).parents[2])},
        )
        chromium = shutil.which("chromium") or shutil.which("google-chrome")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        with launch.start() as server, Client(server.url) as client:
            rows = list(measure(browser, client, word))
    print(markdown(["Work (ms)", "Until shown", "Longest frame"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
