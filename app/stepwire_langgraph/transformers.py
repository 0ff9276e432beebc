"""LangGraph's stream transformers in the engine's runs.

The engine calls their public methods as they are. Some also hand out streams of LangGraph's kind,
as `run.tool_calls` and `run.subagents` do, and whoever reads one of those must advance the run.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from stepwire.scheduling import run_without_loop
from stepwire.streams.v3.pipeline import Factory
from stepwire.streams.v3.pump import Pump
from stepwire.streams.v3.transformers import StreamTransformer
from stepwire_langgraph import private


def our_transformers(factories: Sequence[Factory]) -> list[Factory]:
    def make(factory: Factory, scope: tuple[str, ...]) -> Any:
        transformer = factory(scope)
        if not isinstance(transformer, StreamTransformer):
            transformer.bind_pump = partial(_bind_pump, transformer, list(factories))
        return transformer

    # The engine refuses what is no factory.
    return [partial(make, factory) if callable(factory) else factory for factory in factories]


def _bind_pump(transformer: Any, factories: list[Factory], pump: Pump) -> None:
    async def advance() -> bool:
        await pump.advance()
        return not pump.has_ended

    more = (lambda: run_without_loop(advance())) if pump.blocking else advance
    private.join_stream(transformer, factories, more, is_async=not pump.blocking)
