"""Poolers, TLS, and the URLs that hosted databases hand out."""

import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stepwire import Record
from stepwire_server import SqlSaver
from tests.cluster.support import NO_POLLING, Cluster
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tests.support.server import until
from tests.support.tools import require

POOL_SIZE = 3
PGBOUNCER_CONFIG = """
[databases]
* = host=127.0.0.1 port={database_port} user=stepwire
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
default_pool_size = {size}
server_round_robin = 1
logfile = {folder}/log
"""


@pytest.fixture
def pgbouncer(postgres, cluster):
    """Starts PgBouncer in a given mode, and returns the cluster's URL through it."""
    program = require(
        shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "PgBouncer"
    )

    def start(mode="transaction", size=POOL_SIZE):
        port, folder = free_port(), Path(cluster.enter_context(tempfile.TemporaryDirectory()))
        places = {"database_port": postgres.port, "port": port, "folder": folder}
        (folder / "ini").write_text(PGBOUNCER_CONFIG.format(mode=mode, size=size, **places))
        (folder / "log").touch()
        user = postgres.folder.owner()  # Like PostgreSQL, it refuses to run as root.
        for path in (folder, folder / "log"):
            shutil.chown(path, user)
        process = cluster.enter_context(
            subprocess.Popen([program, "-q", folder / "ini"], user=user)
        )
        cluster.callback(process.kill)
        until(lambda: "process up" in (folder / "log").read_text())
        return cluster.url.replace(str(postgres.port), str(port))

    return start


@pytest.fixture(scope="module")
def tls_postgres(postgres):
    """It accepts nothing but TLS, with the certificate `server.crt` in its folder."""
    openssl = require(shutil.which("openssl"), "openssl")
    with Postgres() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(server.folder))  # Where clients look for certificates.
        data = server.folder / "data"
        request = (
            "req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt "
            "-subj /CN=database -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run([openssl, *request.split()], cwd=data, check=True, capture_output=True)
        shutil.chown(data / "server.key", data.owner())
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust")
        (data / "postgresql.auto.conf").write_text("ssl = on")
        server.stop()
        server.start()
        yield server


def refusal_to_start(member):
    assert member.spawn().wait_for_exit() != 0
    assert "Traceback" not in member.log
    return member.log


def test_behind_pgbouncer_in_transaction_mode(cluster, pgbouncer, postgres, gates):
    pooled = pgbouncer()
    cluster.settings |= {
        "database_url": pooled,
        "direct_database_url": cluster.url,
        "takeover_seconds": NO_POLLING,
    }
    front = cluster.front(gates)
    cluster.worker()

    def converse(number):
        paused = front.run("approval", {})
        ended = front.resume(paused, resume=number)
        assert list(front.follow(ended))[-1].event == "end"
        assert front.run("memory", {"value": number})["status"] == "success"
        return front.get(f"/threads/{ended['thread_id']}/state")["values"]["log"]

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(converse, range(48))) == [[number, "act"] for number in range(48)]
    for _ in range(POOL_SIZE):
        assert postgres.sql(pooled, "SELECT count(*) FROM pg_prepared_statements") == "0"


def test_a_worker_frozen_inside_a_transaction_behind_pgbouncer(cluster, pgbouncer, gates):
    cluster.settings |= {"database_url": pgbouncer(), "direct_database_url": cluster.url}
    sleeper = cluster.server()
    gates.shut("b")
    run = sleeper.submit("steps", {"port": gates.port}, durability="sync")
    gates.wait_for("b")
    heir = cluster.server()
    cluster.freeze_while_deleting(sleeper, run)
    gates.open("b")
    assert heir.wait(run)["output"]["log"] == ["a", "b", "c"]


def test_a_member_works_within_a_limit_of_four_connections(cluster):
    cluster.sql("CREATE ROLE four LOGIN CONNECTION LIMIT 4; GRANT ALL ON SCHEMA public TO four")
    server = cluster.server(database_url=cluster.url.replace("stepwire@", "four@"))
    with ThreadPoolExecutor(12) as pool:
        runs = pool.map(lambda value: server.run("memory", {"value": value}), range(36))
        assert {run["status"] for run in runs} == {"success"}
    server.wait_for_log('too many connections for role "four"')
    cluster.assert_nothing_went_wrong()


def test_a_higher_default_isolation_behind_a_pooler_refuses_nothing(cluster, pgbouncer):
    name = cluster.url.rpartition("/")[2]
    cluster.sql(f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    cluster.settings |= {"database_url": pgbouncer(), "direct_database_url": cluster.url}
    servers = [cluster.server(), cluster.server()]

    def count(number):
        return servers[number % 2].run("counter", {}, thread_id="shared")["output"]["total"]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(count, range(40))) == list(range(1, 41))
    cluster.assert_nothing_went_wrong()


def test_the_saver_leaves_nothing_behind_on_a_poolers_connections(postgres, pgbouncer):
    pooled = pgbouncer()
    with SqlSaver(f"{pooled}?pgbouncer=true") as saver:
        saver.save("chat", [Record("", "1", "", b"")]).result()
    for _ in range(POOL_SIZE):
        assert postgres.sql(pooled, "SHOW enable_seqscan") == "on"
        assert postgres.sql(pooled, "SELECT count(*) FROM pg_prepared_statements") == "0"


def test_transaction_mode_without_a_direct_url_is_refused(cluster, pgbouncer):
    log = refusal_to_start(cluster.member(database_url=pgbouncer()))
    assert "STEPWIRE_DIRECT_DATABASE_URL" in log


def test_session_mode_needs_no_direct_url(cluster, pgbouncer):
    server = cluster.server(database_url=pgbouncer("session", 20), takeover_seconds=NO_POLLING)
    assert server.run("counter", {})["status"] == "success"


@pytest.mark.parametrize(
    "query",
    [
        "sslmode=require",
        "sslmode=require&channel_binding=require&connect_timeout=10&options=-c%20work_mem%3D8MB",
        "sslmode=verify-full&sslrootcert={data}/server.crt",
        "sslrootcert=system",
    ],
)
def test_a_hosted_databases_url(tmp_path, tls_postgres, query):
    with Cluster(tmp_path, tls_postgres, takeover_seconds=NO_POLLING) as cluster:
        url = f"{cluster.url}?{query.format(data=tls_postgres.folder / 'data')}"
        system = {"SSL_CERT_FILE": str(tls_postgres.folder / "data/server.crt")}
        server = cluster.server(database_url=url.replace("postgresql:", "postgres:"), env=system)
        assert server.run("memory", {"value": 1})["status"] == "success"
    cluster.assert_nothing_went_wrong()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sslmode=require", "rejected SSL upgrade"),
        ("sslmode=required", "`sslmode` parameter must be one of"),
        ("colour=red", 'unrecognized configuration parameter "colour"'),
    ],
)
def test_a_url_that_cannot_work_is_refused_with_the_cause(cluster, query, cause):
    url = f"{cluster.url}?{query}".replace("stepwire@", "stepwire:hunter2@")
    log = refusal_to_start(cluster.member(database_url=url))
    assert cause in log
    assert "hunter2" not in log
