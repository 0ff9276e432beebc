"""Keeps a node's `sys.exit` from stopping the server."""

from __future__ import annotations

from asyncio import AbstractEventLoop
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


def run_despite_exits(loop: AbstractEventLoop, main: Coroutine[Any, Any, None]) -> None:
    """Run `main` to its end.

    A task that raises `SystemExit` also stops the event loop, and LangGraph gives nodes tasks of
    their own. The task has failed as any other would, so going on lets the error reach its run.
    """
    task = loop.create_task(main)
    while not task.done():
        with suppress(SystemExit):
            loop.run_until_complete(task)
    task.result()
