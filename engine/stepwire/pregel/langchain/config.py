"""Makes a task's config the one that LangChain's models and tools use when given none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, cast

from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config

from stepwire.constants import Config
from stepwire.pregel.task_attempt import CURRENT


class _CurrentConfig(Mapping[str, Any]):
    """The current task's config, which is built only if LangChain comes to read it."""

    def __getitem__(self, key: str) -> Any:
        return self._config()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._config())

    def __len__(self) -> int:
        return len(self._config())

    def _config(self) -> Config:
        attempt = CURRENT.get()
        return attempt.config if attempt else {}


CURRENT_CONFIG = cast(RunnableConfig, _CurrentConfig())


def ambient_callbacks() -> Any:
    """The callbacks of the Runnable or the traced task in which the caller runs."""
    config = var_child_runnable_config.get()
    return None if config is None or config is CURRENT_CONFIG else config.get("callbacks")
