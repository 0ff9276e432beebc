"""A graph as a picture, in a file, a terminal or a notebook."""

import sys
from base64 import b64decode
from types import SimpleNamespace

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


def test_the_look_can_be_chosen():
    drawing, colors = GRAPH.get_graph(), SimpleNamespace(first="fill:#ffdfba")
    text = drawing.draw_mermaid(
        curve_style="linear", node_colors=colors, frontmatter_config={"title": "T"}
    )
    assert text.startswith('---\n{"title": "T", "config": {"flowchart": {"curve": "linear"}}}\n---')
    assert "classDef first fill:#ffdfba" in text
    with pytest.raises(TypeError, match="Unknown argument colour"):
        drawing.draw_mermaid_png(colour="red")
