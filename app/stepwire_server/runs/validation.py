"""Refuses a request that could never run, before anything is stored."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stepwire import END, START, Command, Send, StateUpdate
from stepwire_server.errors import Invalid
from stepwire_server.executor.calls import Value
from stepwire_server.graphs.info import SUPPLIED_KEY, GraphInfo
from stepwire_server.json_text import dumps
from stepwire_server.model import RunOptions

MAX_METADATA_BYTES = 64 * 1024
_MOST_FILTERED_KEYS = 16

THREAD_ID = r"[^/\x00-\x1f\x7f]{1,200}"
_THREAD_ID = re.compile(THREAD_ID)
_STORED_NAME = re.compile(r"[^\x00\ud800-\udfff]{0,2000}")


def is_thread_id(text: str) -> bool:
    """Whether it can be one segment of a URL's path."""
    return bool(_THREAD_ID.fullmatch(text)) and is_storable(text) and text not in (".", "..")


def is_storable(text: str) -> bool:
    """Whether it can be looked up. If not, nothing has that name."""
    return bool(_STORED_NAME.fullmatch(text))


def check_thread_id(thread_id: str) -> None:
    if not is_thread_id(thread_id):
        raise Invalid(
            "invalid_request",
            "thread_id: Use 1 to 200 characters, with no slash or control character, and not "
            "'.' or '..'.",
        )


def check_metadata(metadata: Mapping[str, Any]) -> None:
    if metadata and len(dumps(metadata)) > MAX_METADATA_BYTES:
        raise Invalid(
            "invalid_request",
            f"metadata: The limit is {MAX_METADATA_BYTES} bytes. Put large values in the input.",
        )


def check_metadata_filter(metadata: Mapping[str, Any]) -> None:
    if len(metadata) > _MOST_FILTERED_KEYS:
        raise Invalid("invalid_request", f"metadata: Filter by {_MOST_FILTERED_KEYS} keys at most.")


def check_input(graph: GraphInfo, input: Any) -> list[Value]:
    """Returns what is left to check against the graph's types, which takes an executor."""
    if not isinstance(input, Command):
        return [] if input is None else [Value("input", "input", input)]
    goto = input.goto if isinstance(input.goto, list | tuple) else [input.goto]
    names = (item.node if isinstance(item, Send) else item for item in goto)
    check_nodes(graph, "goto", [name for name in names if name != END])
    return [] if input.update is None else [Value("update", "state", input.update)]


def check_options(graph: GraphInfo, options: RunOptions) -> list[Value]:
    """Returns what is left to check, as `check_input` does."""
    check_metadata(options.metadata)
    for field in ("interrupt_before", "interrupt_after"):
        if (names := getattr(options, field)) != "*":
            check_nodes(graph, field, names or ())
    for key in filter(SUPPLIED_KEY.match, options.configurable):
        raise Invalid(
            "reserved_key", f"config.configurable: The server supplies {key!r}. Leave it out."
        )
    return [] if options.context is None else [Value("context", "context", options.context)]


def check_updates(graph: GraphInfo, updates: Sequence[StateUpdate]) -> list[Value]:
    """Returns what is left to check, as `check_input` does."""
    special = (None, START, "__end__", "__input__", "__copy__")
    check_nodes(graph, "as_node", [it.as_node for it in updates if it.as_node not in special])
    return [Value("values", "state", it.values) for it in updates if it.values is not None]


def check_nodes(graph: GraphInfo, field: str, names: Iterable[Any]) -> None:
    for name in names:
        if not isinstance(name, str) or name not in graph.node_names:
            raise Invalid(
                "unknown_node",
                f"{field}: The graph {graph.name!r} has no node {name!r}. Its nodes are "
                f"{sorted(graph.node_names)}.",
            )
