"""Mermaid flowcharts in which a name is only ever text, whatever characters it holds."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, TypedDict

from stepwire.constants import END, START
from stepwire.spec.outline import Edge, Node

_KEYWORDS = frozenset(
    {"end", "graph", "flowchart", "subgraph", "direction", "default", "interpolate"}
    | {"style", "linkStyle", "class", "classDef", "click", "call", "href", "accTitle", "accDescr"}
    | {"_self", "_blank", "_parent", "_top", "o", "x", "v"}
)
_PLAIN_ID = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_STYLES = {
    "default": "fill:#eef4ff,stroke:#5b7fc7",
    "first": "fill-opacity:0",
    "last": "fill:#c9dbff",
}


class Look(TypedDict, total=False):
    curve_style: Any
    """One of Mermaid's curves, such as "linear", or an enum member with that value."""
    node_colors: Any
    """An object whose `default`, `first` and `last` are styles such as "fill:#fff"."""
    frontmatter_config: Mapping[str, Any] | None
    """Mermaid's front matter, such as a `title` or a `config`."""
    wrap_label_n_words: int
    """Has no effect: Mermaid wraps long labels by itself."""


def flowchart(
    nodes: Mapping[str, Node], edges: Iterable[Edge], with_styles: bool, look: Look
) -> str:
    if unknown := look.keys() - Look.__optional_keys__:
        raise TypeError(
            f"Unknown argument {min(unknown)}. Choose from {sorted(Look.__optional_keys__)}."
        )
    lines = [*_boxes(list(nodes.values()), 0), *map(_arrow, edges)]
    if with_styles:
        colors = look.get("node_colors")
        lines += [f"classDef {name} {getattr(colors, name, own)}" for name, own in _STYLES.items()]
        ends = (START, "first"), (END, "last")
        lines += [f"class {end} {style}" for end, style in ends if end in nodes]
    return _front_matter(look) + "graph TD;\n" + "".join(f"\t{line}\n" for line in lines)


def _front_matter(look: Look) -> str:
    matter = dict(look.get("frontmatter_config") or {})
    if curve := look.get("curve_style"):
        config = matter.get("config", {})
        chart = {**config.get("flowchart", {}), "curve": getattr(curve, "value", curve)}
        matter["config"] = {**config, "flowchart": chart}
    return f"---\n{json.dumps(matter)}\n---\n" if matter else ""  # JSON is valid YAML.


def _boxes(nodes: list[Node], depth: int) -> Iterator[str]:
    def subgraph_of(node: Node) -> list[str]:
        return node.id.split(":")[:-1][: depth + 1]

    for path, members in groupby(sorted(nodes, key=subgraph_of), subgraph_of):
        if len(path) > depth:
            yield f"subgraph {_id(':'.join(path) + ':')} [{_text(path[-1])}]"
            yield from (f"\t{line}" for line in _boxes(list(members), depth + 1))
            yield "end"
        else:
            yield from map(_box, members)


def _box(node: Node) -> str:
    notes = (f"{key} = {value}" for key, value in (node.metadata or {}).items())
    label = _text(node.name, *notes)
    return f"{_id(node.id)}([{label}])" if node.name in (START, END) else f"{_id(node.id)}({label})"


def _arrow(edge: Edge) -> str:
    line = "-.->" if edge.conditional else "-->"
    label = "" if edge.data is None else f"|{_text(edge.data)}|"
    return f"{_id(edge.source)} {line}{label} {_id(edge.target)};"


def _id(name: str) -> str:
    """Keep a plain name. Spell any other in hex, behind a digit, with which no plain one starts."""
    if _PLAIN_ID.fullmatch(name) and name not in _KEYWORDS and not name.endswith("direction"):
        return name
    return "0_" + name.encode(errors="surrogatepass").hex()


def _text(*lines: str) -> str:
    """Quote a label. Entity codes keep it from being read as Mermaid, Markdown or HTML."""
    unsafe = r"[^\w ,.=]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) "
    escaped = (re.sub(unsafe, lambda match: f"#{ord(match[0])};", line) for line in lines)
    return f'"{"<br/>".join(escaped) or " "}"'
