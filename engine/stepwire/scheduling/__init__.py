"""Lets one body of async code serve both blocking and async callers.

The engine never waits except through a `Scheduler`. The asyncio one suspends. The blocking one
blocks instead, so a coroutine that uses it runs to its end in a single `send`, with no event loop.
"""

from stepwire.scheduling.coroutines import (
    abandon,
    in_copied_context,
    iterate,
    reaches_yield,
    run_without_loop,
    to_next_yield,
    yield_to_reader,
)
from stepwire.scheduling.schedulers import BLOCKING, AsyncioScheduler, Promise, Scheduler, Signal
from stepwire.scheduling.task_group import BoundedTaskGroup

__all__ = [
    "BLOCKING",
    "AsyncioScheduler",
    "BoundedTaskGroup",
    "Promise",
    "Scheduler",
    "Signal",
    "abandon",
    "in_copied_context",
    "iterate",
    "reaches_yield",
    "run_without_loop",
    "to_next_yield",
    "yield_to_reader",
]
