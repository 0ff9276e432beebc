"""The README's walk with curl, as it is written, and the links between the pages."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.tools import require

ROOT = Path(__file__).parents[2]


def test_the_walk_with_curl(start_server, tmp_path):
    require(shutil.which("curl"), "curl")
    server = start_server()
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script = "echo ====\n".join(blocks).replace("/tmp/", f"{tmp_path}/")
    script = script.replace("localhost:8000", f"localhost:{server.port}")
    done = subprocess.run(["bash", "-euc", script], capture_output=True, text=True, check=True)
    following, answering, draining = done.stdout.split("====\n")

    whole, filtered, _ = (
        re.findall(r"^event: (\w+)", part, re.M) for part in following.split("event: end")
    )
    assert whole == ["values"] * 4
    assert filtered == ["updates", "custom", "custom", "updates", "updates", "updates"]
    asked, answered = map(json.loads, answering.splitlines())
    assert (asked["status"], answered["output"]["outcome"]) == ("interrupted", "sent")
    assert re.findall(r'"status":"(\w+)"', draining) == ["drained", "success"]


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text())
    ]
    assert len(links) > len(pages)
    assert [link for link in links if not link.exists()] == []
