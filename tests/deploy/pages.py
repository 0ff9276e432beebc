"""The files that describe a deployment."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPLOYING = (ROOT / "docs/deploying.md").read_text("utf-8")


def block(language):
    """The first block of code in that language on the page about deploying."""
    return re.search(rf"```{language}\n(.*?)```", DEPLOYING, re.DOTALL)[1]
