"""Runs workloads, and takes the best of several alternating samples."""

import asyncio
import gc
import subprocess
import sys
from collections.abc import Callable, Sequence
from itertools import count
from time import perf_counter
from typing import Any

from benchmarks.engine.cases import Kit

_THREAD_IDS = map(str, count())


class Trial:
    """A compiled workload. Each run of it has a new thread."""

    def __init__(self, case: Callable, kit: Kit, *, saved: bool) -> None:
        self._workload = case(kit)
        self._kit = kit
        self._graph = self._workload.builder.compile(kit.engine.InMemorySaver() if saved else None)

    def run(self, times: int) -> tuple[float, Any]:
        """The seconds that a run takes on average, and its result."""
        gc.collect()
        return asyncio.run(self._run(times))

    async def _run(self, times: int) -> tuple[float, Any]:
        started = perf_counter()
        for _ in range(times):
            config = {"configurable": {"thread_id": next(_THREAD_IDS)}}
            for _ in range(self._workload.turns):
                result = await self._call(config) if self._kit.is_async else self._block(config)
        return (perf_counter() - started) / times, _without_ids(result)

    def _block(self, config: dict) -> Any:
        input, mode = self._workload.input, self._workload.stream_mode
        if mode:
            return list(self._graph.stream(input, config, stream_mode=mode))
        return self._graph.invoke(input, config)

    async def _call(self, config: dict) -> Any:
        input, mode = self._workload.input, self._workload.stream_mode
        if mode:
            return [event async for event in self._graph.astream(input, config, stream_mode=mode)]
        return await self._graph.ainvoke(input, config)


class Operation:
    """A blocking call, set up on an engine."""

    def __init__(self, set_up: Callable, engine: Any) -> None:
        self._call = set_up(engine)

    def run(self, times: int) -> tuple[float, Any]:
        gc.collect()
        started = perf_counter()
        for _ in range(times):
            result = self._call()
        return (perf_counter() - started) / times, _without_ids(result)


def best_times(
    trials: Sequence[Trial | Operation], rounds: int, sample: float
) -> tuple[list[float], list]:
    """Each trial's best time over `rounds` samples of about `sample` seconds, and its result."""
    first = [trial.run(1) for trial in trials]
    best = [seconds for seconds, _ in first]
    for _ in range(rounds):
        for index, trial in enumerate(trials):
            best[index] = min(best[index], trial.run(max(1, int(sample / best[index])))[0])
    return best, [result for _, result in first]


def import_time(module: str, rounds: int) -> float:
    """The seconds that a new process takes to import `StateGraph` from a module."""
    statement = f"from {module} import StateGraph"
    script = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return min(
        float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(rounds)
    )


def _without_ids(result: Any) -> Any:
    if isinstance(result, dict) and "messages" in result:
        return [(message.type, message.content) for message in result["messages"]]
    return result
