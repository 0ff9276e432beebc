import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "models.md"
EXAMPLES = re.findall(r"```python\n(.*?)```\n```text\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("langchain", [False, True])
def test_the_examples_print_what_the_page_says(langchain):
    if langchain:
        pytest.importorskip("langchain_core")
    assert len(EXAMPLES) == PAGE.read_text("utf-8").count("```python")
    chosen = [example for example in EXAMPLES if langchain or "langchain" not in example[0]]
    program, printed = map("".join, zip(*chosen, strict=True))
    program += f"import sys; assert ('langchain_core' in sys.modules) is {langchain}"
    command = [sys.executable, "-W", "error", "-c", program]
    assert subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout == printed
