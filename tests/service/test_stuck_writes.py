"""A query that is slow, or waits for a lock, holds up only its own run."""

import subprocess
from contextlib import contextmanager

import pytest

from tests.service.helpers import refusal
from tests.support.postgres import find_binaries
from tests.support.server import until

SLOW_LARGE_RECORDS = """
    CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_sleep(600);
    END $$;
    CREATE TRIGGER slow BEFORE INSERT ON stepwire_records
    FOR EACH ROW WHEN (length(NEW.data) > 2000) EXECUTE FUNCTION slow()
"""
LARGE = "".join(str(number**9) for number in range(1000))


@pytest.fixture
def url(postgres):
    """Of a database that gives each statement half a second."""
    url = postgres.create_database()
    postgres.sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET statement_timeout = '500ms'")
    return url


@pytest.fixture(params=[False, True], ids=["alone", "cluster"])
def server(request, start_server, url, config):
    return start_server(url, config=config, cluster=request.param, takeover_seconds=2)


@contextmanager
def holding(url, statement):
    command, pipe = [find_binaries() / "psql", url, "-XAtq"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as psql:
        print(f"BEGIN; {statement}; SELECT 'done';", file=psql.stdin, flush=True)
        assert "done\n" in iter(psql.stdout.readline, "")
        yield


def assert_serves_others(server):
    assert server.run("counter", {})["status"] == "success"
    assert server.get("/ready") == {"status": "ok"}


def test_a_write_that_outlasts_the_statement_timeout_fails_only_its_run(server, postgres, url):
    postgres.sql(url, SLOW_LARGE_RECORDS)
    slow = server.submit("echo", {"value": LARGE})
    server.wait_for_log("waits: canceling statement")
    assert_serves_others(server)
    assert server.wait(slow)["error"]["type"] == "StorageError"
    assert server.run("echo", {"value": 1}, thread_id=slow["thread_id"])["status"] == "success"


def test_a_locked_thread_waits_alone_and_after_a_restart_too(server, url, gates):
    gates.shut("add")
    locked = server.submit("counter", {"port": gates.port})
    gates.wait_for("add")
    with holding(url, "SELECT FROM stepwire_threads FOR UPDATE"):
        gates.open("add")
        server.wait_for_log("waits: canceling statement due to lock timeout")
        assert_serves_others(server)
        cancel = server.http.post(f"/runs/{locked['run_id']}/cancel")
        assert refusal(cancel) == (503, "unavailable")
        server.kill()
        server.start().wait_for_log("waits: canceling statement due to lock timeout")
        assert_serves_others(server)
    assert server.wait(locked)["status"] == "success"


def test_a_locked_table_is_an_outage(server, url, gates):
    gates.shut("add")
    run = server.submit("counter", {"port": gates.port})
    gates.wait_for("add")
    with holding(url, "LOCK stepwire_records"):
        gates.open("add")
        server.wait_for_log("The database is unavailable")
        assert refusal(server.http.get("/ready")) == (503, "not_ready")
    assert server.wait(run)["status"] == "success"


def test_a_run_whose_checkpoint_cannot_be_read_fails(start_server, postgres, url, config):
    server = start_server(url, config=config)
    server.run("counter", {}, thread_id="chat")
    server.restart()
    postgres.sql(url, "ALTER TABLE stepwire_documents RENAME base TO other")
    assert server.run("counter", {}, thread_id="chat")["error"]["type"] == "StorageError"
    server.wait_for_log("Traceback")


def test_a_locked_thread_keeps_no_other_from_expiring(start_server, url, config):
    server = start_server(url, config=config)
    for thread in ("locked", "free"):
        server.run("counter", {}, thread_id=thread)
    with holding(url, "SELECT FROM stepwire_threads WHERE address LIKE '%locked' FOR UPDATE"):
        server.settings["thread_ttl_seconds"] = 0.5
        server.restart().wait_for_log("is kept for now")
        until(lambda: server.http.get("/threads/free").status_code == 404)
    until(lambda: server.http.get("/threads/locked").status_code == 404)
