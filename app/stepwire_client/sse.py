"""Reads Server-Sent Events from chunks of bytes that may break anywhere."""

from __future__ import annotations

import json

from stepwire_client.models import Event


class EventParser:
    """Serves one connection. An event that the connection cuts short is never returned."""

    def __init__(self) -> None:
        self._unfinished_line: list[bytes] = []
        self._fields: dict[str, str] = {}

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        whole_lines, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._unfinished_line.append(rest)
            return []
        text = b"".join([*self._unfinished_line, whole_lines]).decode()
        self._unfinished_line = [rest]
        frames, fields = [], self._fields
        # Not splitlines(), which also breaks at U+2028 and the like. Users' text may hold those.
        for line in text.split("\n"):
            if line:
                name, _, value = line.partition(": ")
                fields[name] = value
            elif "data" in fields:
                frames.append(fields)
                fields = {}
        self._fields = fields
        return _events(frames)


def _events(frames: list[dict[str, str]]) -> list[Event]:
    # One call for the whole chunk, since for small events the call costs more than the parsing.
    parsed = json.loads(f"[{','.join([frame['data'] for frame in frames])}]")
    return [
        Event(int(frame["id"]), data["mode"], data["ns"], data["payload"])
        if "payload" in data
        else Event._make((int(frame["id"]), frame["event"], [], data))
        for frame, data in zip(frames, parsed, strict=True)
    ]
