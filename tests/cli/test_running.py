"""The commands against a server's URL."""

import json
import re
import signal
from uuid import uuid4

import pytest

from tests.cli.conftest import write_config
from tests.cli.graphs import HOSTILE
from tests.cli.terminal import CTRL_C, CTRL_D, only_error
from tests.support.ports import free_port


@pytest.fixture
def thread():
    return f"t-{uuid4().hex[:8]}"


def value(item):
    return "--input", json.dumps({"value": item}, default=str)


def last_run(server, thread):
    return server.get("/runs", thread_id=thread)["runs"][0]


def test_progress_goes_to_stderr_and_the_state_to_stdout(remote):
    result = remote.pipe("run", "echo", *value("é"))
    assert (result.returncode, json.loads(result.stdout)) == (0, {"value": "é", "log": ["é"]})
    assert '✓ repeat {"log": ["é"]}' in result.stderr
    assert not list(remote.folder.iterdir())


def test_json_is_the_run_as_the_server_gives_it(remote, server, thread):
    options = '{"metadata": {"team": "a"}}'
    result = remote.pipe("run", "echo", "--thread", thread, "--options", options, "--json")
    assert (json.loads(result.stdout), result.stderr) == (last_run(server, thread), "")
    assert json.loads(result.stdout)["metadata"] == {"team": "a"}


@pytest.mark.parametrize("option", [(), ("--input", "-")])
def test_input_from_stdin(remote, option):
    result = remote.pipe("run", "echo", *option, stdin='{"value": 1}')
    assert json.loads(result.stdout)["log"] == [1]


def test_a_failed_run_names_its_node_and_exits_with_1(remote, thread):
    result = remote.pipe("run", "fail", *value("No such city."), "--thread", thread)
    assert (result.returncode, result.stdout) == (1, "")
    assert "✗ ValueError in explode: No such city." in result.stderr
    assert "ValueError: No such city." in remote.pipe("runs", "--thread", thread).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "nope"), "nope"),
        (("run", "echo", "--input", "{'value': 1}"), "--input is not valid JSON"),
        (("run", "echo", "--input", '{"wrong": 1}'), "wrong"),
        (("run", "echo", "--options", '{"colour": 1}'), "colour"),
        (("run", "echo", "--options", '{"graph": "ask"}'), "'graph'"),
        (("run", "echo", "--url", "localhost"), "must look like http://"),
        (("run", "echo", "--url", ""), "--url is empty"),
        (("resume", "nope"), "nope"),
        (("drain", "nope"), "There is no run 'nope'"),
        (("runs", "--status", "nope"), "'pending'"),
    ],
)
def test_a_mistake_is_told_in_one_line(remote, arguments, cause):
    assert cause in only_error(remote.pipe(*arguments))


def test_a_server_that_is_not_there(shell):
    url = f"http://127.0.0.1:{free_port()}"
    assert f"No answer from {url}" in only_error(shell.pipe("runs", "--url", url))


def test_the_key_comes_from_the_environment(shell, start_server):
    write_config(shell.folder)
    url = start_server(api_keys="ada:0123456789abcdef").url
    assert "STEPWIRE_API_KEY" in only_error(shell.pipe("run", "echo", "--url", url))
    (shell.folder / ".env").write_text(f"STEPWIRE_URL={url}\nSTEPWIRE_API_KEY=0123456789abcdef\n")
    assert shell.pipe("run", "echo").returncode == 0


def test_questions_are_asked_at_the_terminal(remote, server, thread):
    terminal = remote.terminal("run", "ask", *value(0), "--thread", thread)
    terminal.expect("? First?").answer("").answer("{oops").expect("not valid JSON").answer("né")
    terminal.expect("? Second?").answer('{"a": null}')
    assert terminal.exit_code() == 0
    assert last_run(server, thread)["output"]["log"] == ["né", {"a": None}]


@pytest.mark.parametrize("key", [CTRL_C, CTRL_D])
def test_a_question_that_is_left_is_asked_again_by_resume(remote, thread, key):
    terminal = remote.terminal("run", "ask", *value(0), "--thread", thread)
    terminal.expect("> ").type(key).expect_pattern(rf"resume {thread} --pause \d+ --answer ANSWER")
    assert terminal.exit_code() == 3
    assert remote.terminal("resume", thread).expect("First?").answer(1).answer(2).exit_code() == 0


def test_an_answer_that_comes_too_late_is_not_taken_for_the_next_question(remote, server, thread):
    terminal = remote.terminal("run", "ask", *value(0), "--thread", thread).expect("? First?")
    server.resume({"thread_id": thread}, resume="elsewhere")
    assert terminal.answer("late").expect("resumed or edited since").exit_code() == 2
    assert server.get(f"/threads/{thread}/state")["values"]["log"] == ["elsewhere"]


def test_a_breakpoint_waits_for_enter(remote):
    terminal = remote.terminal("run", "echo", "--options", '{"interrupt_before": ["repeat"]}')
    assert terminal.expect("Press Enter").type("\n").expect("✓ repeat").exit_code() == 0


def test_answers_without_a_terminal(remote, thread):
    assert remote.pipe("run", "ask", *value(0), "--thread", thread).returncode == 3
    unanswered = remote.pipe("resume", thread)
    assert unanswered.returncode == 3
    assert "? First?" in unanswered.stderr
    assert remote.pipe("resume", thread, "--answer", "null").returncode == 3
    assert json.loads(remote.pipe("resume", thread, "--answer", "no").stdout)["log"] == [None, "no"]
    assert "no open question" in only_error(remote.pipe("resume", thread, "--answer", "no"))


def test_several_questions_are_answered_by_id(remote, thread):
    asked = remote.pipe("run", "ask_twice", *value(0), "--thread", thread)
    ids = re.findall(r"id: (\w+)", asked.stderr)
    assert "Several questions" in remote.pipe("resume", thread, "--answer", "x").stderr
    result = remote.pipe(
        "resume", thread, "--answers", json.dumps(dict(zip(ids, "ab", strict=True)))
    )
    assert sorted(json.loads(result.stdout)["log"]) == ["a", "b"]


@pytest.mark.parametrize("how", ["key", "signal"])
def test_ctrl_c_drains(remote, thread, how):
    terminal = remote.terminal("run", "draining", *value(0), "--thread", thread).expect("holding")
    terminal.type(CTRL_C) if how == "key" else terminal.process.send_signal(signal.SIGTERM)
    assert terminal.expect("Draining").expect("✓ await_drain").expect("Drained.").exit_code() == 4
    assert json.loads(remote.pipe("resume", thread).stdout)["log"] == ["Ctrl-C", "after"]


def test_a_second_ctrl_c_cancels(remote, server, thread, gate):
    terminal = remote.terminal("run", "held", *value(gate), "--thread", thread).expect("holding")
    terminal.type(CTRL_C).expect("Draining").type(CTRL_C)
    assert terminal.expect("Cancelled.").exit_code() == 5
    assert last_run(server, thread)["status"] == "cancelled"


def test_a_third_ctrl_c_leaves_a_server_that_has_gone(project, start_server, gate):
    server = start_server()
    terminal = project.terminal("run", "held", *value(gate), "--url", server.url).expect("holding")
    server.kill()
    terminal.type(CTRL_C).expect("Draining").type(CTRL_C).expect("Cancelling").type(CTRL_C)
    assert terminal.exit_code() == 130


def test_a_run_is_followed_across_a_crash(project, start_server, gate):
    server = start_server()
    terminal = project.terminal("run", "held", *value(gate), "--url", server.url).expect("holding")
    server.kill()
    gate.touch()
    server.start()
    assert terminal.expect("The server restarted").expect("✓ after").exit_code() == 0


def test_detach_follow_and_drain(remote, server):
    run_id = remote.pipe("run", "draining", *value(0), "--detach").stdout.strip()
    left = remote.terminal("follow", run_id).expect("holding").type(CTRL_C)
    assert left.exit_code() == 130
    assert server.get(f"/runs/{run_id}")["status"] == "running"
    assert remote.pipe("drain", run_id, "--reason", "why").stdout == f"Run {run_id}: drained\n"
    followed = remote.pipe("follow", run_id, "--json")
    events = [json.loads(line) for line in followed.stdout.splitlines()]
    assert [event["mode"] for event in events] == ["custom", "updates", "end"]
    assert (followed.returncode, events[1]["payload"]) == (4, {"await_drain": {"log": ["why"]}})


def test_cancel_by_thread_with_rollback(remote, server, thread, gate):
    server.run("echo", {"value": "before"}, thread_id=thread)
    terminal = remote.terminal("run", "held", *value(gate), "--thread", thread).expect("holding")
    result = remote.pipe("cancel", thread, "--rollback", "--json")
    assert (json.loads(result.stdout)["status"], terminal.exit_code()) == ("cancelled", 5)
    assert server.get(f"/threads/{thread}/state")["values"]["value"] == "before"


def test_listings_go_past_a_page_and_say_when_there_is_more(remote, server, thread):
    ids = [server.submit("echo", {}, thread_id=thread)["run_id"] for _ in range(205)]
    result = remote.pipe("runs", "--thread", thread, "--limit", "204", "--json")
    assert [run["run_id"] for run in json.loads(result.stdout)] == ids[:0:-1]
    assert "Raise --limit" in result.stderr
    assert remote.pipe("threads", "--graph", "none", "--json").stdout == "[]\n"


def test_users_text_stays_text(remote):
    name = "[red]\x9b31m"
    colour = {"NO_COLOR": "", "TERM": "xterm"}
    asked = remote.terminal("run", "hostile", *value(0), "--thread", name, **colour)
    asked.expect("> ").type(CTRL_D)
    assert asked.exit_code() == 3
    others = [
        remote.terminal(*arguments, **colour)
        for arguments in (
            ("threads", "--graph", "hostile"),
            ("follow", name, "--json"),
            ("run", "fail", *value(HOSTILE)),
            ("run", "echo", *value(HOSTILE)),
        )
    ]
    assert "\x1b[33m" in asked.screen
    for terminal in (asked, *others):
        terminal.exit_code()
        assert "\\u001b]0;title" in terminal.screen
        assert not re.search("[\x1b\x07\x9b\u202e]", re.sub(r"\x1b\[\d+m", "", terminal.screen))
    assert "[bold]é[/bold][/x]!" in asked.screen
    assert json.loads(remote.pipe("run", "echo", *value(HOSTILE)).stdout)["value"] == HOSTILE
