"""Lets one body of async code serve both blocking and async callers.

The engine never waits except through a `Scheduler`. The asyncio one suspends. The blocking one
blocks instead, so a coroutine that uses it runs to its end in a single `send`, with no event loop.
"""

from stepwire.scheduling.coroutines import (
    abandon,
    finish,
    isolated,
    iterate,
    reaches_stop,
    stop_here,
    to_next_stop,
)
from stepwire.scheduling.crew import Crew
from stepwire.scheduling.schedulers import BLOCKING, AsyncioScheduler, Promise, Scheduler, Signal

__all__ = [
    "BLOCKING",
    "AsyncioScheduler",
    "Crew",
    "Promise",
    "Scheduler",
    "Signal",
    "abandon",
    "finish",
    "isolated",
    "iterate",
    "reaches_stop",
    "stop_here",
    "to_next_stop",
]
