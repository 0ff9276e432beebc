"""What a checkpoint of LangGraph's has to do with those before it."""

from __future__ import annotations

from stepwire.hosting import StoredCheckpoint
from stepwire_server.graphs.hosted.checkpoint_format import header_of


def source_of(stored: StoredCheckpoint) -> str:
    return str(header_of(stored)[1].get("source"))


def reads_parent(stored: StoredCheckpoint) -> bool:
    """Between its snapshots, a `DeltaChannel` is rebuilt from the writes of earlier checkpoints."""
    header, metadata = header_of(stored)
    channels = metadata.get("counters_since_delta_snapshot") or ()
    return any(name in header["channel_versions"] and name not in stored.state for name in channels)
