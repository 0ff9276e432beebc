"""`astream_events(version="v2")`: a run as the events of LangChain's callbacks."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from langchain_core.runnables import Runnable, RunnableConfig

from stepwire.constants import Config
from stepwire.pregel.task_attempt import calling_attempt


def callback_events(
    astream: Callable[..., AsyncIterator[Any]], input: Any, config: Config | None, **options: Any
) -> AsyncIterator[Any]:
    """`options` are LangChain's filters, such as `include_names`, and those of `astream`."""
    if calling_attempt(config):  # A subgraph hands over its values.
        options.setdefault("stream_mode", "values")
    given = cast(RunnableConfig, {key: value for key, value in (config or {}).items() if value})
    return _Streamed(astream, config or {}).astream_events(input, given, version="v2", **options)


class _Streamed(Runnable[Any, Any]):
    """As much of a Runnable as LangChain needs in order to collect a graph's events."""

    def __init__(self, astream: Callable[..., AsyncIterator[Any]], config: Config) -> None:
        self._astream = astream
        self._config = config

    def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        # The rest of LangChain's config is its defaults, such as a recursion limit of 25.
        assert config
        added = {"callbacks": config["callbacks"], "run_id": config["run_id"]}
        return self._astream(input, self._config | added, **options)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        raise NotImplementedError
