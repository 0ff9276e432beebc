"""Names the run at the end of each line that one of its nodes prints."""

from __future__ import annotations

from collections.abc import Iterable
from threading import local
from typing import Any, TextIO

from stepwire_server.telemetry.logs import current_run


class _Line(local):
    first_character = ""


class LabelledOutput:
    """Stands in for standard output. A line of JSON is left as it is, for whatever parses it."""

    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._line = _Line()

    def write(self, text: str) -> int:
        if (run := current_run.get()) is None:
            return self._output.write(text)
        *ends, rest = text.split("\n")
        self._output.write("".join(self._ended(end, run.run_id) for end in ends) + rest)
        self._line.first_character = self._line.first_character or rest[:1]
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._output, name)

    def _ended(self, end: str, run_id: str) -> str:
        first, self._line.first_character = self._line.first_character or end[:1], ""
        return f"{end}\n" if first in ("", "{") else f"{end} [run_id={run_id}]\n"
