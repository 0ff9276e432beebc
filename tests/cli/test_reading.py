"""Files and answers as people really save and type them."""

import os

import pytest

from stepwire_server.cli.arguments import read_answer, read_json
from stepwire_server.cli.environment import load_env_file
from stepwire_server.cli.terminal import CommandError
from stepwire_server.errors import StartupError
from tests.cli.terminal import only_error


@pytest.fixture
def read_env(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / ".env").write_bytes(content)
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {})
            load_env_file()
            return os.environ

    return read


@pytest.mark.parametrize(
    "text",
    [
        "A=é\nB=x y\n",
        "\ufeffA=é\r\nB=x y\r\n",
        "A=é\rB=x y",
        "# Note\n\n  A = é  \nexport B='x y' # Note\n\n",
        'A="é"\t\nB=x y # Note',
    ],
)
def test_env_files_that_mean_the_same(read_env, text):
    assert read_env(text.encode()) == {"A": "é", "B": "x y"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("A=é".encode("utf-16"), "Save it as UTF-8"),
        ("A=1".encode("utf-16-le"), "Save it as UTF-8"),
        ("A=é".encode("cp1252"), "Save it as UTF-8"),
        (b"A=1\n\n\nB: secret\n", "Line 4 "),
        (b'A=1\r\nB="secret\r\n', "Line 2 "),
        (b"A=sec\nret\n", "Line 2 "),
        (b"set A=secret\n", "Line 1 "),
        ("A=1\n\ufeffB=secret\n".encode(), "Line 2 "),
    ],
)
def test_an_env_file_that_would_be_misread_is_refused(read_env, content, cause):
    with pytest.raises(StartupError, match=cause) as raised:
        read_env(content)
    assert "secret" not in str(raised.value)


def test_a_value_that_the_locale_cannot_hold(shell):
    (shell.folder / ".env").write_bytes("A=é".encode())
    result = shell.pipe("runs", LC_ALL="C", PYTHONUTF8="0")
    assert "Set PYTHONUTF8=1" in only_error(result)


def test_a_folder_named_like_the_env_file_is_passed_over(shell):
    (shell.folder / ".env").mkdir()
    assert shell.pipe("migrate").returncode == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_input_files_in_each_encoding_of_json(tmp_path, encoding):
    (tmp_path / "in.json").write_text('{\r\n"a": "é"}\r\n', encoding)
    assert read_json("--input", f"@{tmp_path}/in.json") == {"a": "é"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1,\n}', "line"),
        (b'{"a": NaN}', "no NaN"),
        (b'{"a": 1, "a": 2}', "'a' appears twice"),
        ('"é"'.encode("cp1252"), "Save it as UTF-8"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="deep"),
        (None, "No such file"),
    ],
)
def test_a_bad_input_file_is_named_with_its_fault(tmp_path, content, cause):
    if content:
        (tmp_path / "in.json").write_bytes(content)
    with pytest.raises(CommandError, match=rf"in\.json.*{cause}"):
        read_json("--input", f"@{tmp_path}/in.json")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("yes", "yes"),
        ("42", 42),
        ('"42"', "42"),
        ("007", "007"),
        ("Infinity", "Infinity"),
        ("[draft] Hello", "[draft] Hello"),
        ('{"ok": true}', {"ok": True}),
    ],
)
def test_answers(typed, meant):
    assert read_answer(typed) == meant
