"""Digests a text, one section in each step: its keywords, and the sentence that says most.

A long text makes a long run, which can be drained between two sections and resumed.
"""

import operator
import re
from collections import Counter
from math import ceil, sqrt
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from stepwire import START, Overwrite, StateGraph, StreamWriter

SECTION_CHARACTERS = 600
MOST_SECTIONS = 5000
KEYWORDS = 5

_WORD = re.compile(r"[^\W\d_]{4,}")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "about after also been before being could does each from have here into just more most "
        "only other over same shall should some such than that their them then there these they "
        "this those under very were what when where which while will with would your",
    )
)


class Text(TypedDict):
    text: str


class Section(TypedDict):
    end: int
    words: int
    keywords: list[str]
    gist: str


class Digest(Text):
    sections: Annotated[list[Section], operator.add]
    summary: NotRequired[dict[str, Any]]


def begin(state: Digest) -> dict[str, Any]:
    return {"sections": Overwrite([])}


def read_section(state: Digest, writer: StreamWriter) -> dict[str, list[Section]]:
    text, done = state["text"], state["sections"]
    start = done[-1]["end"] if done else 0
    end = _section_end(text, start)
    body = text[start:end]
    counts = Counter(_terms(body))
    sentences = _SENTENCE_END.split(body.strip())
    gist = max(sentences, key=lambda sentence: _weight(sentence, counts))
    section = Section(
        end=end,
        words=len(body.split()),
        keywords=[word for word, _ in counts.most_common(KEYWORDS)],
        gist=" ".join(gist.split())[:300],
    )
    writer({"section": len(done) + 1, "percent": 100 * end // max(len(text), 1)})
    return {"sections": [section]}


def more_to_read(state: Digest) -> Literal["read_section", "summarise"]:
    return "read_section" if state["sections"][-1]["end"] < len(state["text"]) else "summarise"


def summarise(state: Digest) -> dict[str, Any]:
    sections = state["sections"]
    keywords = Counter(word for section in sections for word in section["keywords"])
    best = sorted(sections, key=lambda section: -_weight(section["gist"], keywords))
    summary = {
        "sections": len(sections),
        "words": sum(section["words"] for section in sections),
        "keywords": [word for word, _ in keywords.most_common(2 * KEYWORDS)],
        "highlights": list(dict.fromkeys(section["gist"] for section in best))[:3],
    }
    return {"summary": summary}


def _section_end(text: str, start: int) -> int:
    """The first end of a paragraph, or else of a sentence or a word, past a section's size."""
    size = max(SECTION_CHARACTERS, ceil(len(text) / MOST_SECTIONS))
    for boundary in (r"\n\s*\n", _SENTENCE_END.pattern, r"\s"):
        if found := re.compile(boundary).search(text, start + size, start + 2 * size):
            return found.end()
    return min(start + 2 * size, len(text))


def _terms(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.lower()) if word not in _COMMON]


def _weight(sentence: str, counts: Counter[str]) -> float:
    terms = _terms(sentence)
    return sum(counts[term] for term in terms) / sqrt(len(terms) or 1)


graph = (
    StateGraph(Digest, input_schema=Text)
    .add_sequence([begin, read_section])
    .add_node(summarise)
    .add_edge(START, "begin")
    .add_conditional_edges("read_section", more_to_read)
    .compile()
)
