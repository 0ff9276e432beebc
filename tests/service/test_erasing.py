"""Secrets in a run's options last only as long as a resume may need them."""

import sqlite3
from contextlib import closing

import pytest

from stepwire_server.model import RunOptions
from stepwire_server.runs.secrets import marks_a_secret
from stepwire_server.storage import tables
from stepwire_server.storage.database import Database
from tests.service.helpers import refusal

KEY = "made-up-key-41"
SECRET_NAMES = """api_key apiKey APIKEY x-api-key OPENAI_API_KEY api_keys openai_key token
access_token githubToken password db_password client_secret secrets bearer Authorization credentials
aws_secret_access_key connection_string
auth_header token_value openai_keys secret_id"""
OTHER_NAMES = """max_tokens sort_key key model monkey keywords tokenizer token_limit page_token
author token_url secret_name user_id
sort_keys"""
WITH_KEY = {"config": {"configurable": {"api_key": KEY, "max_tokens": "many"}}}


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_names_of_secrets(name):
    assert marks_a_secret(name)


@pytest.mark.parametrize("name", OTHER_NAMES.split())
def test_names_of_other_things(name):
    assert not marks_a_secret(name)


@pytest.fixture
def runs_with(server, request):
    """How many runs have some text in their stored options."""

    def count(text):
        url = server.settings["database_url"]
        if url.startswith("postgres"):
            wanted = f"position('{text}'::bytea IN options) > 0"
            postgres = request.getfixturevalue("postgres")
            return int(postgres.sql(url, f"SELECT count(*) FROM stepwire_runs WHERE {wanted}"))
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            rows = database.execute("SELECT options FROM stepwire_runs")
            return sum(text.encode() in options for (options,) in rows)

    return count


def test_a_resume_inherits_a_secret_and_then_it_is_erased(server, runs_with):
    paused = server.run("keyed", {}, **WITH_KEY)
    assert runs_with(KEY) == 1
    assert server.resume(paused, resume="yes")["output"]["log"] == [len(KEY)]
    assert (runs_with(KEY), runs_with("many")) == (0, 2)


def test_it_goes_when_its_pause_is_abandoned_or_edited_away(server, runs_with):
    abandoned, edited = (server.run("keyed", {}, **WITH_KEY) for _ in range(2))
    server.run("counter", {}, thread_id=abandoned["thread_id"])
    assert runs_with(KEY) == 1
    server.post(f"/threads/{edited['thread_id']}/state", {"values": {}, "as_node": "use_key"})
    assert runs_with(KEY) == 0


def test_it_goes_from_a_run_that_never_started_and_from_inside_a_context(server, gates, runs_with):
    gates.shut("add")
    context = {"a": [{"password": KEY}], "source": f"postgresql://me:{KEY}@localhost/db"}
    holder = server.submit("counter", {"port": gates.port}, context=context)
    queued = server.submit("counter", {}, thread_id=holder["thread_id"], **WITH_KEY)
    server.post(f"/runs/{queued['run_id']}/cancel")
    assert runs_with(KEY) == 1
    gates.open("add")
    server.wait(holder)
    assert runs_with(KEY) == 0


def test_a_fork_asks_for_it_again(server):
    paused = server.run("keyed", {}, **WITH_KEY)
    path = f"/threads/{paused['thread_id']}"
    fork = {"checkpoint_id": server.get(f"{path}/state")["parent_checkpoint_id"]}
    server.resume(paused, resume="yes")
    refused = server.http.post(f"{path}/resume", json=fork)
    assert refusal(refused) == (422, "secret_needed")
    assert "config.configurable.api_key" in refused.json()["detail"]
    forked = server.resume(paused, **fork, **WITH_KEY)
    assert server.resume(forked, resume="yes")["output"]["log"] == [len(KEY)]


async def test_a_migration_erases_what_was_stored_before(own_server):
    server = own_server()
    paused, finished = server.run("keyed", {}), server.run("counter", {})
    server.stop()

    def go_back_to_the_first_schema(writer):
        connection = writer.begin()
        options = RunOptions(configurable={"api_key": KEY}).encoded()
        connection.execute(tables.runs.update().values(options=options))
        for added_since in (tables.keys, tables.item_details, tables.thread_ttls):
            added_since.drop(connection)
        connection.exec_driver_sql("UPDATE stepwire_version SET version_num = '0001'")

    database = Database.open(server.settings["database_url"])
    await database.write(go_back_to_the_first_schema)
    await database.close()
    server.start()
    assert server.resume(paused, resume="yes")["output"]["log"] == [len(KEY)]
    again = server.http.post(f"/threads/{finished['thread_id']}/resume", json={"goto": "add_one"})
    assert refusal(again) == (422, "secret_needed")
