import pytest

from tests.access.people import CONFIG, CREDENTIALS
from tests.support.server import Server


@pytest.fixture(scope="package")
def guarded(tmp_path_factory):
    """A server with keys and a secret for tokens."""
    folder = tmp_path_factory.mktemp("guarded")
    settings = {
        **CREDENTIALS,
        "cors_origins": "https://App.example.com:443/",
        "heartbeat_seconds": 0.05,
    }
    with Server(folder, "sqlite:///stepwire.db", config=CONFIG, **settings) as server:
        yield server
