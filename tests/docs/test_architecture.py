import re
from pathlib import Path

from stepwire_server.runs.lifecycle import TRANSITIONS

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_diagram_shows_every_change_of_status_that_the_code_allows():
    diagram = PAGE.read_text().partition("stateDiagram-v2")[2].partition("```")[0]
    allowed = {(old, new) for old, targets in TRANSITIONS.items() for new in targets}
    assert set(re.findall(r"(\w+) --> (\w+)", diagram)) == allowed
