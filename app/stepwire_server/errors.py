"""Why the service refuses a request, or refuses to start."""

from __future__ import annotations


class StartupError(Exception):
    """The service can't start as it is set up. The message names the cause and the fix."""


class DatabaseInUse(StartupError):
    pass


class Refusal(Exception):
    """A request that had no effect. `code` is stable, and `detail` names the cause and the fix."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


class Malformed(Refusal):
    """The body is not JSON."""


class Unauthenticated(Refusal):
    pass


class Forbidden(Refusal):
    pass


class NotFound(Refusal):
    """It doesn't exist, or it is another owner's."""


class Conflict(Refusal):
    """The request is sound, but doesn't fit the present state of its thread or run."""


class Gone(Refusal):
    pass


class TooLarge(Refusal):
    pass


class WrongMediaType(Refusal):
    pass


class Invalid(Refusal):
    """The request could never succeed."""


class Overloaded(Refusal):
    pass


class Unsupported(Refusal):
    pass


class Unavailable(Refusal):
    """The database can't be reached or written. If `in_doubt`, the write may have been made."""

    def __init__(self, cause: str, *, in_doubt: bool = False) -> None:
        super().__init__(
            "unavailable",
            f"The database is unavailable ({cause}). Try again; with an Idempotency-Key, "
            "repeating a request is safe.",
        )
        self.cause = cause
        self.in_doubt = in_doubt
