"""The refusal of a thread."""


class ThreadNotConvertible(Exception):
    """The thread would not read or go on exactly as it did. The message says why."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
