"""The service inside another application, which does the listening."""

from contextlib import asynccontextmanager

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from stepwire_server import Caller, Settings, create_app
from tests.access import graphs
from tests.access.people import ALICE, bearer

REMOTE = "192.0.2.1"


@pytest.fixture
def mounted(tmp_path):
    @asynccontextmanager
    async def mount(peer, authenticate=None, **settings):
        settings = Settings(database_url=f"sqlite:///{tmp_path}/stepwire.db", **settings)
        agents = create_app(settings, {"whoami": graphs.whoami}, authenticate=authenticate)
        app = FastAPI()
        app.mount("/agents", agents)
        transport = httpx.ASGITransport(app, client=(peer, 1234))
        client = httpx.AsyncClient(transport=transport, base_url="http://localhost/agents")
        async with agents.state.service, client:
            yield client

    return mount


async def who(client, headers=None):
    body = {"graph": "whoami", "input": {}}
    answer = (await client.post("/runs?wait=60", json=body, headers=headers)).json()
    return answer.get("code") or answer["output"]["seen"]["identity"]


async def by_cookie(request):
    name = request.cookies.get("user")
    if name == "banned":
        raise HTTPException(403, "No.")
    return None if name is None else Caller(name)


@pytest.mark.parametrize(
    ("peer", "outcome"), [("::1", ""), ("::ffff:127.0.0.1", ""), (REMOTE, "remote_caller")]
)
async def test_by_default_it_answers_its_own_machine_only(mounted, peer, outcome):
    async with mounted(peer) as client:
        assert await who(client) == outcome


async def test_no_auth_lets_in_other_machines_but_not_other_sites(mounted):
    async with mounted(REMOTE, no_auth=True, cors_origins="http://localhost:3000") as client:
        assert await who(client, {"host": "192.0.2.2:8000"}) == ""
        assert await who(client, {"origin": "http://localhost:3000"}) == ""
        assert await who(client, {"host": "other.test"}) == "foreign_host"
        assert await who(client, {"origin": "https://other.test"}) == "foreign_origin"


async def test_the_application_can_say_who_is_calling(mounted):
    async with mounted(REMOTE, by_cookie, api_keys=f"alice:{ALICE}") as client:
        assert await who(client, {"cookie": "user=alice"}) == "app:alice"
        assert await who(client, bearer(ALICE)) == "alice"
        assert await who(client) == "credentials_needed"
        assert await who(client, {"cookie": "user=banned"}) == "forbidden"
        riding = {"cookie": "user=alice", "origin": "https://other.test"}
        assert await who(client, riding) == "foreign_origin"
        with pytest.raises(ValueError, match="must give an identity"):
            await who(client, {"cookie": "user="})


async def test_paths_count_from_the_mount_point(mounted):
    async with mounted(REMOTE, by_cookie) as client:
        assert (await client.get("/health")).status_code == 200
        assert list((await client.get("/langgraph/threads/a")).json()) == ["detail", "code"]
        assert (await client.get("/metrics", headers={"cookie": "user=a"})).status_code == 403
