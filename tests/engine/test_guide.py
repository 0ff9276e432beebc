import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["engine.md", "porting.md", "values.md"])
def test_the_examples_print_what_the_page_says(name):
    page = (Path(__file__).parents[2] / "docs" / name).read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```\n```text\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```python")
    program, printed = map("".join, zip(*examples, strict=True))
    command = [sys.executable, "-W", "error", "-c", program]
    assert subprocess.check_output(command, text=True) == printed
