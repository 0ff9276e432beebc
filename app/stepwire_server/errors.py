"""Why the service refuses a request, or refuses to start."""

from __future__ import annotations


class StartupError(Exception):
    """The service can't start as it is set up. The message names the cause and the fix."""


class DatabaseInUse(StartupError):
    pass


class StateTooLarge(Exception):
    """Fails the run that would take its thread's state past the limit."""

    def __init__(self, size: int, limit: int) -> None:
        super().__init__(
            f"With this step's writes the state would take {size:,} bytes, and the limit is "
            f"{limit:,}. The thread stays as it was before them. Keep large values outside the "
            "state, remove some by editing it, or raise STEPWIRE_MAX_STATE_BYTES."
        )


class RequestError(Exception):
    """A request that had no effect. `code` is stable, and `detail` names the cause and the fix."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


class Malformed(RequestError):
    """The body is not JSON."""


class Unauthenticated(RequestError):
    pass


class Forbidden(RequestError):
    pass


class NotFound(RequestError):
    """It doesn't exist, or it is another owner's."""


class TimedOut(RequestError):
    """The client was too slow to send its request."""


class Conflict(RequestError):
    """The request is sound, but doesn't fit the present state of its thread or run."""


class Superseded(Conflict):
    """An attempt at a run has lost its right to write."""

    def __init__(self) -> None:
        super().__init__("superseded", "It was stopped or taken over, or its thread was deleted.")


class Gone(RequestError):
    pass


class TooLarge(RequestError):
    pass


class WrongMediaType(RequestError):
    pass


class Invalid(RequestError):
    """The request could never succeed."""


class EmbeddingFailed(RequestError):
    def __init__(self, embedder: str, cause: BaseException) -> None:
        super().__init__(
            "embedding_failed", f"The embedder {embedder} failed. {type(cause).__name__}: {cause}"
        )


class Overloaded(RequestError):
    pass


class Unsupported(RequestError):
    pass


class NoExecutor(RequestError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            "no_executor", f"The request needs an executor, and {cause}. See the server's log."
        )


class Unavailable(RequestError):
    """The database can't be reached or written. If `in_doubt`, the write may have been made."""

    def __init__(self, cause: str, *, in_doubt: bool = False) -> None:
        super().__init__(
            "unavailable",
            f"The database is unavailable ({cause}). Try again; with an Idempotency-Key, "
            "repeating a request is safe.",
        )
        self.cause = cause
        self.in_doubt = in_doubt
