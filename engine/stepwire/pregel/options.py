"""The keyword arguments of a call, and the rules of its config."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from stepwire.constants import ID_SEPARATOR, NS_SEPARATOR, Config, Durability, StreamMode
from stepwire.control import RunControl

if TYPE_CHECKING:
    from stepwire.runtime import ServerInfo

DEFAULT_RECURSION_LIMIT = 10_007

_SETTINGS = frozenset(
    {
        "callbacks",
        "configurable",
        "max_concurrency",
        "metadata",
        "recursion_limit",
        "run_id",
        "run_name",
        "tags",
    }
)


class InvokeOptions(TypedDict, total=False):
    context: Any
    """What nodes read as `runtime.context`."""
    control: RunControl | None
    durability: Durability | None
    interrupt_before: Sequence[str] | None
    """Names of nodes, or "*" for all."""
    interrupt_after: Sequence[str] | None
    output_keys: str | Sequence[str] | None
    print_mode: StreamMode | Sequence[StreamMode]
    debug: bool | None
    """Print values and updates."""


class StreamOptions(InvokeOptions, total=False):
    stream_mode: StreamMode | Sequence[StreamMode] | None
    subgraphs: bool
    version: Literal["v1", "v2"]


class BatchOptions(StreamOptions, total=False):
    return_exceptions: bool


class HostOptions(InvokeOptions, total=False):
    recovering: bool
    """This run has been cut off before: report its stored pauses again, and pass none of them."""
    server_info: ServerInfo | None
    host_settles: bool
    """Return without waiting for the last saves, which the host commits with the run's end."""
    winds_up: bool
    """New input keeps a stopped step's finished results, and closes its open tool calls."""


STREAM_OPTIONS = frozenset(StreamOptions.__annotations__)


def merge_configs(*configs: Mapping[str, Any] | None) -> Config:
    """Later configs win, key by key. A key that is no setting belongs under `configurable`."""
    merged: Config = {"configurable": {}}
    for config in configs:
        for key, value in config.items() if config else ():
            if value is None:
                continue
            if key not in _SETTINGS:
                merged["configurable"][key] = value
            elif key in ("configurable", "metadata"):
                merged[key] = {**merged[key], **value} if key in merged else dict(value)
            elif key == "tags":
                merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
            elif key == "callbacks" and isinstance(value, list) and type(merged.get(key)) is list:
                merged[key] = merged[key] + [item for item in value if item not in merged[key]]
            else:
                merged[key] = value
    return merged


def checkpoint_config(
    thread_id: str | None, ns: str, checkpoint_id: str, parents: Mapping[str, str]
) -> Config:
    """The config that names a checkpoint, and with it those of the graphs above."""
    address: Config = {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
    if parents:
        address["checkpoint_map"] = {**parents, ns: checkpoint_id}
    return {"configurable": address}


def lasting_ns(ns: str) -> str:
    """Where a subgraph that keeps its state between calls is stored: under no one task's id."""
    return NS_SEPARATOR.join(part.partition(ID_SEPARATOR)[0] for part in ns.split(NS_SEPARATOR))


def caller_metadata(config: Config) -> dict[str, Any]:
    """The config's metadata, less what the engine put there for a node."""
    if "metadata" not in config:
        return {}
    return {
        key: value
        for key, value in config["metadata"].items()
        if not key.startswith(("langgraph_", "checkpoint_")) and key != "thread_id"
    }
