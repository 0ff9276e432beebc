"""The commands with no URL, in a project's folder."""

import json

from tests.cli.terminal import CTRL_C, Shell, only_error
from tests.support.server import Server


def held(gate, graph="held"):
    return "run", graph, "--thread", "t", "--input", json.dumps({"value": str(gate)})


def test_a_run_needs_no_server_and_stdout_holds_only_its_result(project):
    result = project.pipe("run", "noisy", "--json")
    assert json.loads(result.stdout)["status"] == "success"
    assert result.stderr.splitlines() == [
        f"Database: {project.folder.resolve() / 'stepwire.db'}",
        "from the node",
        "from its child",
    ]


def test_a_thread_goes_on_in_a_later_command(project, new_database):
    project.env["STEPWIRE_DATABASE_URL"] = new_database()
    assert project.pipe("run", "ask", "--thread", "t", stdin='{"value": 0}').returncode == 3
    assert "? Second?" in project.pipe("resume", "t", "--answer", "a").stderr
    assert not (project.folder / "stepwire.db").exists()


def test_a_nodes_traceback_is_shown_as_text(project):
    result = project.pipe("run", "fail", "--input", '{"value": "\\u001b[2J"}')
    assert result.returncode == 1
    assert 'raise ValueError(state["value"])' in result.stderr
    assert "\x1b" not in result.stderr


def test_the_wrong_folder_is_refused_and_left_clean(shell):
    assert "There is no database" in only_error(shell.pipe("runs"))
    assert "There is no stepwire.json here" in only_error(shell.pipe("run", "mine"))
    assert not list(shell.folder.iterdir())


def test_a_graph_that_does_not_load(shell):
    (shell.folder / "stepwire.json").write_text('{"graphs": {"mine": "./gone.py:graph"}}')
    assert "gone.py" in only_error(shell.pipe("run", "mine"))


def test_detach_needs_a_server(project):
    assert "stepwire serve" in only_error(project.pipe("run", "echo", "--detach"))


def test_the_projects_server_is_used_and_a_dead_ones_address_is_not(project, tmp_path_factory):
    with Server(project.folder, "sqlite:///stepwire.db") as ours:
        result = project.pipe("run", "echo", "--thread", "ours", stdin="{}")
        assert f"served at {ours.url}" in result.stderr
        assert ours.get("/threads/ours")["status"] == "idle"
    with Shell(tmp_path_factory.mktemp("other")) as other:
        other.terminal("serve", "--port", str(ours.port)).expect("Listening on")
        listed = project.pipe("threads", "--json", STEPWIRE_PORT=str(ours.port))
    assert [thread["thread_id"] for thread in json.loads(listed.stdout)] == ["ours"]


def test_a_served_postgres_database_needs_its_servers_url(project, postgres, start_server):
    url = project.env["STEPWIRE_DATABASE_URL"] = postgres.create_database()
    start_server(url)
    assert "Give its --url" in only_error(project.pipe("runs"))
    assert "cluster" in only_error(project.pipe("runs", STEPWIRE_CLUSTER="true"))


def test_another_terminal_can_steer_a_run_and_a_second_run_waits_its_turn(project, gate):
    first = project.terminal(*held(gate)).expect("holding")
    second = project.terminal("run", "echo").expect("Waiting for another command")
    assert project.pipe("cancel", "t").stdout.endswith(": cancelled\n")
    assert (first.exit_code(), second.exit_code()) == (5, 0)


def test_cancelling_does_not_wait_for_a_node_that_blocks(project, gate):
    terminal = project.terminal(*held(gate, "stuck")).expect("holding")
    assert terminal.type(CTRL_C).expect("Draining").type(CTRL_C).exit_code() == 5


def test_looking_executes_nothing_and_following_recovers_a_killed_run(project, gate):
    killed = project.terminal(*held(gate)).expect("holding")
    killed.process.kill()
    killed.exit_code()
    gate.touch()
    for _ in range(2):
        (run,) = json.loads(project.pipe("runs", "--json").stdout)
        assert (run["status"], run["attempt"]) == ("running", 1)
    assert json.loads(project.pipe("follow", "t").stdout)["log"] == ["hold", "after"]


def test_stopping_a_run_that_nobody_executes_does_not_wait(project, gate):
    killed = project.terminal(*held(gate)).expect("holding")
    killed.process.kill()
    killed.exit_code()
    assert "when a server next starts" in project.pipe("cancel", "t").stderr
    assert project.pipe("follow", "t").returncode == 5


def test_graphs_see_the_env_file_and_real_variables_win(project):
    (project.folder / ".env").write_text("A=file\nB=file\nSTEPWIRE_DATABASE_URL=sqlite:///env.db\n")
    result = project.pipe("run", "environment", stdin='{"value": ["A", "B"]}', B="real")
    assert json.loads(result.stdout)["value"] == {"A": "file", "B": "real"}
    assert (project.folder / "env.db").exists()


def test_an_exit_in_a_nodes_own_task_fails_only_its_run(project):
    result = project.pipe("run", "exiting", "--json")
    assert json.loads(result.stdout)["error"]["type"] == "SystemExit"
