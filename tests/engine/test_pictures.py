"""A graph as a picture, in a file, a terminal or a notebook."""

import sys
from base64 import b64decode

import pytest

from stepwire import START, StateGraph

PNG = b"\x89PNG"
GRAPH = StateGraph(dict).add_node("a <b>", id).add_edge(START, "a <b>").compile()


def test_a_png_is_returned_written_and_displayed(tmp_path):
    picture = GRAPH.get_graph().draw_mermaid_png(output_file_path=tmp_path / "graph.png")
    assert picture.startswith(PNG) and picture == (tmp_path / "graph.png").read_bytes()
    assert b64decode(GRAPH._repr_mimebundle_()["image/png"]).startswith(PNG)


def test_ascii_shows_names_as_they_are(capsys):
    GRAPH.get_graph().print_ascii()
    art = capsys.readouterr().out
    assert art.isascii() and art.index(START) < art.index("a <b>") < art.index("__end__")


def test_a_missing_library_is_named_and_a_notebook_gets_the_flowchart(monkeypatch):
    monkeypatch.setitem(sys.modules, "mermaidx", None)
    drawing = GRAPH.get_graph()
    with pytest.raises(ImportError, match=r"mermaidx: pip install 'stepwire\[draw\]'"):
        drawing.draw_mermaid_png()
    assert GRAPH._repr_mimebundle_()["text/vnd.mermaid"] == drawing.draw_mermaid()
