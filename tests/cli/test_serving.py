"""init, serve, worker, migrate, and help."""

from importlib.metadata import version

import httpx
import pytest

from tests.cli.terminal import CTRL_C, only_error
from tests.support.ports import free_port


def test_version(shell):
    assert shell.pipe("--version").stdout == f"stepwire {version('stepwire')}\n"


@pytest.mark.parametrize("command", [(), ("run",), ("serve",)])
def test_help_imports_nothing_heavy_and_reads_no_env_file(shell, command):
    (shell.folder / ".env").write_text("not a variable")
    result = shell.pipe(*command, "--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.stdout.startswith("Usage: stepwire")
    assert "click" in imported
    assert not imported & {
        "stepwire",
        "fastapi",
        "httpx",
        "pydantic_settings",
        "rich",
        "sqlalchemy",
    }


def test_a_command_for_a_server_loads_little_more_than_the_client(remote):
    result = remote.pipe("run", "echo", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "httpx" in imported
    assert not imported & {"stepwire", "pydantic", "rich", "sqlalchemy"}


def test_init_overwrites_nothing(shell):
    (shell.folder / ".env").write_text("MINE=1\n")
    (shell.folder / ".gitignore").write_bytes(b"build/\r\n.env")
    assert shell.pipe("init").returncode == 0
    assert (shell.folder / ".env").read_text() == "MINE=1\n"
    ignored = (shell.folder / ".gitignore").read_text().split()
    assert ignored == ["build/", ".env", "stepwire.db*", "__pycache__/"]
    assert "already exists" in only_error(shell.pipe("init"), 1)
    assert "Can't write" in only_error(shell.pipe("init", "graph.py/inside"), 1)


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (("serve", "--port", "70000"), {}, "--port: "),
        (("serve",), {"STEPWIRE_GRACE_SECONDS": "soon"}, "STEPWIRE_GRACE_SECONDS: "),
        (("serve", "--database-url", "mysql://a:secret@localhost/b"), {}, "must be sqlite:///"),
        (("serve", "--config", "gone.json"), {}, "gone.json"),
        (("serve", "--cluster"), {}, "needs PostgreSQL"),
        (("serve", "--no-auth"), {"STEPWIRE_API_KEYS": "a:secret-0123456789"}, "--no-auth"),
        (("worker",), {}, "needs PostgreSQL"),
        (("migrate", "--database-url", "sqlite:///no/such/folder.db"), {}, "Can't migrate"),
    ],
)
def test_a_bad_setting_is_told_in_one_line(shell, arguments, env, cause):
    line = only_error(shell.pipe(*arguments, **env), 1)
    assert cause in line
    assert "secret" not in line


def test_migrate(shell, new_database):
    url = new_database()
    assert "now up to date" in shell.pipe("migrate", "--database-url", url).stdout
    assert "already up to date" in shell.pipe("migrate", STEPWIRE_DATABASE_URL=url).stdout


def test_a_worker_joins_a_cluster_and_serves_no_api(project, postgres):
    url, port = postgres.create_database(), free_port()
    worker = project.terminal("worker", "--database-url", url, "--port", str(port))
    worker.expect("Listening on")
    project.terminal("serve", "--cluster", "--database-url", url).expect("Listening on")
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        assert [http.get(path).status_code for path in ("/ready", "/runs")] == [200, 404]
    assert project.pipe("run", "echo", "--url", project.url).returncode == 0
    assert worker.type(CTRL_C).exit_code() == 0


def test_the_port_variable_that_kubernetes_sets_is_ignored(shell):
    assert shell.pipe("migrate", STEPWIRE_PORT="tcp://10.0.0.7:8000").returncode == 0
