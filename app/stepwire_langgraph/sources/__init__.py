"""Reads the threads and items that LangGraph has stored in a database, and never writes there."""

from stepwire_langgraph.sources.aegra import ANONYMOUS, AegraSource
from stepwire_langgraph.sources.database import SourceDatabase, SourceError
from stepwire_langgraph.sources.source import Selection, Source, SourceItem, SourceThread

__all__ = [
    "ANONYMOUS",
    "Selection",
    "Source",
    "SourceDatabase",
    "SourceError",
    "SourceItem",
    "SourceThread",
    "source_in",
]


def source_in(database: SourceDatabase, selection: Selection) -> Source:
    kind = AegraSource if AegraSource.is_in(database) else Source
    return kind(database, selection)
