import re
import sys
from types import SimpleNamespace

import httpx

from stepwire_server.settings import Settings
from tests.access.graphs import whoami
from tests.deploy.pages import DEPLOYING, ROOT, block
from tests.deploy.settings_page import page


def test_the_settings_page_is_current():
    remedy = "Run: python -m tests.deploy.settings_page > docs/settings.md"
    assert (ROOT / "docs/settings.md").read_text("utf-8") == page(), remedy


def test_every_variable_that_is_named_exists():
    texts = [
        DEPLOYING,
        *((ROOT / name).read_text() for name in ("Dockerfile", "docker-compose.yml")),
    ]
    named = set(re.findall(r"STEPWIRE_(\w+)", "".join(texts)))
    assert named <= {name.upper() for name in Settings.model_fields}


async def test_the_example_of_mounting_works(monkeypatch, tmp_path):
    async def find(session):
        return SimpleNamespace(id=7, plan="team") if session == "open" else None

    project = SimpleNamespace(graph=whoami, sessions=SimpleNamespace(find=find))
    monkeypatch.setitem(sys.modules, "my_project", project)
    monkeypatch.setenv("STEPWIRE_DATABASE_URL", f"sqlite:///{tmp_path}/stepwire.db")
    exec(block("python"), example := {})
    app, body = example["app"], {"graph": "support", "input": {}}
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://example.com")
    async with app.router.lifespan_context(app), client:
        stranger = await client.post("/agents/runs", json=body)
        user = await client.post(
            "/agents/runs?wait=60", json=body, headers={"cookie": "session=open"}
        )
    assert stranger.status_code == 401
    assert user.json()["output"]["seen"] == {"identity": "app:7", "claims": {"plan": "team"}}
