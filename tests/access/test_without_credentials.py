import pytest

from stepwire_server.access.policy import Policy
from stepwire_server.errors import StartupError
from stepwire_server.settings import Settings
from tests.access.people import ALICE, CONFIG, SECRET, bearer, whoami
from tests.support.server import Server

ANYONE = {"identity": "", "claims": {}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")
    settings = {"allowed_hosts": "Dev.example.com", "log_level": "debug"}
    with Server(folder, "sqlite:///stepwire.db", config=CONFIG, **settings) as server:
        yield server


@pytest.mark.parametrize(
    "host",
    ["localhost", "LOCALHOST.:80", "127.0.0.1:9", "[::1]:9", "a.localhost", "dev.example.com"],
)
def test_it_answers_to_local_and_listed_names(server, host):
    assert whoami(server.http, {"host": host}) == ANYONE


@pytest.mark.parametrize(
    "host",
    ["other.test", "localhost.other.test", "127.0.0.1.other.test", "a@localhost", "0.0.0.0", ""],
)
def test_it_refuses_other_names(server, host):
    headers = {"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}
    assert whoami(server.http, headers) == (403, "foreign_host")


@pytest.mark.parametrize("origin", ["https://other.test", "http://localhost:3000", "null"])
def test_it_refuses_other_pages(server, origin):
    assert whoami(server.http, {"origin": origin}) == (403, "foreign_origin")
    asks = {"origin": origin, "access-control-request-method": "POST"}
    preflight = server.http.options("/langgraph/threads", headers=asks)
    assert preflight.status_code == 403
    assert list(preflight.json()) == ["detail", "code"]
    assert "access-control-allow-origin" not in preflight.headers


def test_its_own_pages_get_in(server):
    assert whoami(server.http, {"origin": server.url}) == ANYONE
    proxied = {"origin": "http://localhost:5173", "sec-fetch-site": "same-origin"}
    assert whoami(server.http, proxied) == ANYONE


def test_a_local_proxy_does_not_open_it_to_other_machines(server):
    assert whoami(server.http, {"x-forwarded-for": "192.0.2.1"}) == (403, "remote_caller")


def test_a_key_sent_by_habit_is_ignored(server):
    assert whoami(server.http, {"x-api-key": ALICE, **bearer(ALICE)}) == ANYONE
    server.wait_for_log("The run has ended")
    assert ALICE not in server.log
    assert not any(ALICE.encode() in file.read_bytes() for file in server.folder.glob("*.db*"))


def test_it_does_not_listen_beyond_loopback(tmp_path):
    server = Server(tmp_path, "sqlite:///stepwire.db", config=CONFIG, host="0.0.0.0")
    with server.http:
        assert server.spawn().wait_for_exit() != 0
    assert "--no-auth" in server.log
    assert "Traceback" not in server.log
    assert not (tmp_path / "stepwire.db").exists()


@pytest.mark.parametrize("host", ["::", "", "192.0.2.1", "example.com"])
def test_another_address_needs_credentials_or_the_flag(host):
    with pytest.raises(StartupError, match="--no-auth"):
        Policy(Settings(host=host)).check_address()
    for opening in ({"no_auth": True}, {"api_keys": ALICE}, {"jwt_secret": SECRET}):
        Policy(Settings(host=host, **opening)).check_address()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"api_keys": f"{ALICE},bob:hunter2"}, "entry 2: A key is 16 or more"),
        ({"api_keys": f'"alice:{ALICE}"'}, "without quotes"),
        ({"api_keys": f'["{ALICE}"]'}, "quotes or brackets"),
        ({"api_keys": f":{ALICE}"}, "Write owner:key"),
        ({"api_keys": f"alice:{ALICE} bob:{ALICE}"}, "without spaces"),
        ({"api_keys": f"alice:{ALICE}\r\nbob:{ALICE}"}, "Two owners"),
        ({"api_keys": ALICE, "no_auth": True}, "Leave one of them out"),
        ({"jwt_secret": "hunter2"}, "32 characters"),
        ({"jwt_secret": f"-----BEGIN PUBLIC KEY-----{SECRET}"}, "For public keys"),
        ({"jwt_secret": SECRET, "jwt_jwks_url": "http://localhost/keys"}, "not both"),
        ({"jwt_jwks_url": "localhost/keys"}, "must begin with"),
        ({"jwt_issuer": "https://id.example.com"}, "To check tokens"),
        ({"cors_origins": "*"}, "any web page"),
        ({"cors_origins": "localhost:3000"}, "not an origin"),
        ({"cors_origins": "https://example.com/app"}, "not an origin"),
        ({"allowed_hosts": "https://example.com"}, "not a host name"),
    ],
)
def test_bad_settings_stop_the_start_without_quoting_secrets(settings, complaint):
    with pytest.raises(StartupError, match=complaint) as raised:
        Policy(Settings(**settings))
    shown = str(raised.value) + repr(Settings(**settings))
    assert not any(secret in shown for secret in (ALICE, SECRET, "hunter2"))
