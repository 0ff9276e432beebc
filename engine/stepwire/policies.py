"""How a node is retried, timed out, cached and traced."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, NamedTuple, TypeAlias

from stepwire.cache import default_cache_key
from stepwire.errors import CodecError, InvalidUpdateError

_LASTING_ERRORS = (
    ArithmeticError,
    CodecError,
    ImportError,
    InvalidUpdateError,
    LookupError,
    NameError,
    OSError,
    ReferenceError,
    RuntimeError,
    StopAsyncIteration,
    StopIteration,
    SyntaxError,
    TypeError,
    ValueError,
)
_HTTP_ERRORS = (("httpx", "HTTPStatusError"), ("requests", "HTTPError"))


def is_transient(error: Exception) -> bool:
    """Whether another attempt could end differently: not after a bug, or an HTTP 4xx."""
    if isinstance(error, ConnectionError):
        return True
    for module, name in _HTTP_ERRORS:
        if isinstance(error, getattr(sys.modules.get(module), name, ())):
            response = getattr(error, "response", None)
            return response is None or response.status_code >= 500
    return not isinstance(error, _LASTING_ERRORS)


class RetryPolicy(NamedTuple):
    """Retries with exponential backoff. Intervals are in seconds; the first attempt counts."""

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = (
        is_transient
    )

    def covers(self, error: Exception) -> bool:
        if isinstance(self.retry_on, type):
            return isinstance(error, self.retry_on)
        if isinstance(self.retry_on, Sequence):
            return isinstance(error, tuple(self.retry_on))
        return self.retry_on(error)

    def delay(self, failures: int) -> float:
        """The wait before the next attempt. Jitter adds up to as much again, a second at most."""
        from random import SystemRandom

        growth = self.backoff_factor ** min(failures - 1, 64)
        interval = min(self.initial_interval * growth, self.max_interval)
        return interval + (SystemRandom().uniform(0, min(interval, 1)) if self.jitter else 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class TimeoutPolicy:
    """Bounds one attempt of a node: its whole time, and its time without a sign of progress.

    With `refresh_on="auto"`, events and `@task` calls are progress. `runtime.heartbeat()`
    always is.
    """

    run_timeout: float | timedelta | None = None
    idle_timeout: float | timedelta | None = None
    refresh_on: Literal["auto", "heartbeat"] = "auto"

    @property
    def run_seconds(self) -> float | None:
        return _seconds(self.run_timeout)

    @property
    def idle_seconds(self) -> float | None:
        return _seconds(self.idle_timeout)


@dataclass(frozen=True, slots=True, kw_only=True)
class CachePolicy:
    """Reuses a node's writes for an input with the same key, for `ttl` seconds or for ever."""

    key_func: Callable[..., str | bytes] = default_cache_key
    ttl: float | None = None
    name: str | None = None
    """Under which the cache keeps and clears the entries. By default, the node's."""


Timeout: TypeAlias = float | timedelta | TimeoutPolicy
Retries: TypeAlias = RetryPolicy | Sequence[RetryPolicy]


def timeout_policy(timeout: Timeout | None) -> TimeoutPolicy | None:
    if timeout is None:
        return None
    policy = timeout if isinstance(timeout, TimeoutPolicy) else TimeoutPolicy(run_timeout=timeout)
    limits = [limit for limit in (policy.run_seconds, policy.idle_seconds) if limit is not None]
    if not limits or min(limits) <= 0:
        raise ValueError(f"A timeout must be greater than 0, not {timeout!r}.")
    return policy


def retry_policies(retries: Retries | None) -> tuple[RetryPolicy, ...]:
    return (retries,) if isinstance(retries, RetryPolicy) else tuple(retries or ())


def _seconds(duration: float | timedelta | None) -> float | None:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


@dataclass(frozen=True, kw_only=True)
class TracePolicy:
    """What LangChain's tracers record as a node's input and output. The node is not affected."""

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None


def omit_payload(_: Any) -> dict[str, Any]:
    """For a `TracePolicy` that records nothing."""
    return {}
