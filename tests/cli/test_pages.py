import re

from stepwire_server.cli import main
from tests.cli.pages import DOCS, work_through
from tests.support.mock_llm import MockLLM


def test_the_command_line_page(shell):
    work_through("cli.md", shell)


def test_the_python_client_page(shell):
    with MockLLM() as llm:
        shell.terminal("serve", **llm.env).expect("Listening on")
        work_through("python-client.md", shell)


def test_the_embedding_page(shell):
    work_through("embedding.md", shell)


def test_every_command_and_option_is_documented():
    page = (DOCS / "cli.md").read_text()
    for name, command in main.commands.items():
        options = [
            name for one in command.params if not vars(one).get("hidden") for name in one.opts
        ]
        for word in [name, *(option for option in options if option.startswith("--"))]:
            assert re.search(rf"`{word}\b", page), word
