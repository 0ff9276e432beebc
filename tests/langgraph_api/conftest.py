import pytest
from langgraph_sdk import get_client

from tests.langgraph_api.chatting import CONFIG
from tests.support.server import Server


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """One server for each flavour of the graphs, started when it is first needed."""
    started = {}

    def get(flavour):
        if flavour not in started:
            folder = tmp_path_factory.mktemp(flavour)
            url = f"sqlite:///{folder}/stepwire.db"
            started[flavour] = Server(folder, url, config=CONFIG, env={"FLAVOUR": flavour})
        # It may also be down because a test failed in the middle of a restart.
        if (process := started[flavour].process) is None or process.poll() is not None:
            started[flavour].start()
        return started[flavour]

    yield get
    for server in started.values():
        server.__exit__()


@pytest.fixture
def server(request, servers):
    """With plain-dict messages, unless the test is marked with `all_flavours`."""
    return servers(getattr(request, "param", "plain"))


@pytest.fixture
async def client(server):
    async with get_client(url=f"{server.url}/langgraph", api_key=None) as client:
        yield client
