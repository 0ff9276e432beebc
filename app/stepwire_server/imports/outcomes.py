"""What becomes of each thread and item of a source."""

from __future__ import annotations

from typing import Literal, NamedTuple


class NotImportable(Exception):
    """One thread or item can't be taken. The message says why."""


class Outcome(NamedTuple):
    result: Literal["imported", "already here", "expired", "not imported"]
    number: int = 1
    subject: str = ""
    """For one that was not imported, as is the reason."""
    reason: str = ""

    @staticmethod
    def failure(subject: str, error: Exception, *explained: type[Exception]) -> Outcome:
        """An error that is not of an `explained` kind comes from a serializer or the project."""
        is_plain = isinstance(error, (NotImportable, *explained))
        reason = str(error) if is_plain else f"{type(error).__name__}: {error}"
        return Outcome("not imported", subject=subject, reason=reason)
