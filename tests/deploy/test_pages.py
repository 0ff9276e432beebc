import re

from stepwire_server.settings import Settings
from tests.deploy.pages import DEPLOYING, ROOT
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
