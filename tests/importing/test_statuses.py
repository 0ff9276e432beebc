"""A thread's status follows how its tasks last ended, whatever errors they had before."""

import json
from contextlib import suppress

import pytest

pytest.importorskip("langgraph")

from langgraph.types import Command

from tests.importing.conftest import GRAPHS
from tests.importing.imported_graphs import flaky


def test_a_failure_that_was_got_over_is_not_the_threads_status(shell, file_source, start_server):
    runs = {
        "paused-since": [({"log": ["early"]}, True), (None, False)],
        "finished-since": [({"log": ["beside"]}, True), (None, False)],
        "failed-on-its-answer": [({"log": []}, False), (Command(resume="yes"), True)],
    }
    with file_source.saver() as saver:
        for thread_id, attempts in runs.items():
            for input, is_down in attempts:
                config = {"configurable": {"thread_id": thread_id, "is_down": is_down}}
                with suppress(ConnectionError):
                    flaky.compile(saver).invoke(input, config)
    project = {"graphs": {"flaky": f"{GRAPHS}:flaky"}}
    (shell.folder / "langgraph.json").write_text(json.dumps(project))
    done = shell.pipe("import", file_source.url, "--graph", "flaky")
    assert done.returncode == 0, done

    threads = start_server().get("/threads")["threads"]
    assert {it["thread_id"]: (it["status"], bool(it["error"])) for it in threads} == {
        "paused-since": ("interrupted", False),
        "finished-since": ("interrupted", False),
        "failed-on-its-answer": ("error", True),
    }
