import json

import pytest

from stepwire_server.errors import StartupError
from stepwire_server.graphs.config_file import read_project
from tests.memory.support import INDEX


def read(folder, name, value):
    content = {"graphs": {"g": "g.py:g"}, "store": {"index": dict(INDEX)}}
    *sections, key = name.split(".")
    inner = content
    for section in sections:
        inner = inner.setdefault(section, {})
    inner[key] = value
    (folder / "stepwire.json").write_text(json.dumps(content))
    return read_project(folder / "stepwire.json")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("store", []),
        ("store.Index", {}),
        ("store.index", "openai:small"),
        *(("store.index.embed", value) for value in (None, "", "model", 1)),
        *(("store.index.dims", value) for value in (None, 0, "3", 2.5, True, 10**6)),
        *(("store.index.fields", value) for value in ("text", [1], [""], ["text "])),
        ("store.index.field", ["text"]),
        ("store.ttl", 5),
        *(("store.ttl.default_ttl", value) for value in (0, -1, "5", True, 1e30, float("nan"))),
        ("store.ttl.refresh_on_read", "false"),
        ("store.ttl.sweep_interval_minutes", 0),
        ("checkpointer.ttl.strategy", "keep-latest"),
        ("checkpointer.ttl.sweep_limit", 0),
        ("checkpointer.ttl.ttl", 5),
    ],
)
def test_a_wrong_value_stops_the_start_by_name(tmp_path, name, value):
    with pytest.raises(StartupError, match=f'"{name}"'):
        read(tmp_path, name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("store.ttl", {"default_ttl": None, "omit_expired": True}),
        ("checkpointer.ttl", {"default_ttl": 0.5, "strategy": "keep_latest", "sweep_limit": 10}),
    ],
)
def test_what_works_is_not_warned_of(tmp_path, caplog, name, value):
    assert read(tmp_path, name, value).memory.index.dims == 3
    assert not caplog.text
