import sys

import pytest

pytest.importorskip("langgraph")

from msgpack import ExtType, packb

from stepwire_server.graphs.hosted.values import Mixed, Serialized, restored


@pytest.mark.parametrize("code", range(6))
def test_reading_neither_imports_nor_calls_what_the_bytes_name(code, tmp_path, monkeypatch):
    (tmp_path / "unloaded.py").write_text("def thing(*_): ...")
    monkeypatch.syspath_prepend(tmp_path)
    for name in (["unloaded", "thing", []], ["os", "mkdir", str(tmp_path / "made")]):
        restored(Mixed(Serialized("msgpack", packb(ExtType(code, packb(name))))))
    assert "unloaded" not in sys.modules
    assert not (tmp_path / "made").exists()


def test_a_pickle_is_not_read():
    with pytest.raises(NotImplementedError):
        restored(Mixed(Serialized("pickle", b"N.")))
