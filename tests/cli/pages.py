"""Does what a page of the manual says, and checks that its reader would see what it shows.

| Block | Is |
|---|---|
| `python title="name"` | saved under that name |
| `python` | run; the `text` block after it is all that it prints |
| `console` | typed at a terminal: `$ command`, `> answer` and `^C`; other lines show, in order |

`…` stands for any text. Port 8000 becomes a free one.
"""

import re
from pathlib import Path

from tests.cli.terminal import CTRL_C

DOCS = Path(__file__).parents[2] / "docs"

_BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
_SERVERS = ("stepwire serve", "uvicorn ")


def work_through(page, shell, on_line=lambda line: None):
    """Servers that the page starts are left running. `on_line` is told of each line that shows."""
    text = (DOCS / page).read_text().replace("8000", str(shell.port))
    blocks = iter(_BLOCK.findall(text))
    reloading = None
    for language, title, content in blocks:
        if title:
            (shell.folder / title).write_text(content)
            if reloading:
                reloading.expect("Reloaded")
        elif language == "python":
            _run_script(shell, content, next(blocks)[2])
        else:
            assert language == "console", f"Nothing checks this block:\n{content}"
            for session in re.split(r"^\$ ", content, flags=re.MULTILINE)[1:]:
                command, *lines = session.splitlines()
                terminal = _type(shell, command, lines, on_line)
                reloading = terminal if "--reload" in command else reloading


def _run_script(shell, source, printed):
    (shell.folder / "example.py").write_text(source)
    terminal = shell.line("python -W error example.py", STEPWIRE_URL=shell.url)
    assert terminal.exit_code() == 0, terminal.screen
    assert re.fullmatch(_pattern(printed), terminal.screen), terminal.screen


def _type(shell, command, lines, on_line):
    if command.startswith("cd "):
        shell.folder /= command.removeprefix("cd ")
        return None
    # The client's default URL is that of a server on its default port, which has been replaced.
    env = {"STEPWIRE_URL": shell.url} if command.startswith("python ") else {}
    terminal = shell.line(command, UVICORN_USE_COLORS="false", **env)
    for line in lines:
        if line == "^C":
            terminal.type(CTRL_C)
        elif line.startswith("> "):
            terminal.answer(line.removeprefix("> "))
        else:
            terminal.expect_pattern(f"^{_pattern(line)} *\n")
            on_line(line)
    if not command.startswith(_SERVERS):
        assert terminal.exit_code() in (0, 3, 4), terminal.screen
    return terminal


def _pattern(text):
    """Columns may be wider than the page has them."""
    return ".*".join(" +".join(map(re.escape, re.split(" +", part))) for part in text.split("…"))
