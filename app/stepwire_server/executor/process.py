"""An executor as a process of its own, which a server has started."""

from __future__ import annotations

import asyncio
import io
import os
import signal
import socket
import sys
from collections.abc import Mapping
from functools import partial
from threading import Timer
from typing import NoReturn

from stepwire_server.executor.executor import Executor
from stepwire_server.executor.prints import LabelledOutput
from stepwire_server.executor.protocol import EXIT_SECONDS, Launch, Limits
from stepwire_server.gc_tuning import TimedCollector
from stepwire_server.graphs.config_file import Project
from stepwire_server.graphs.loading import load_graphs
from stepwire_server.graphs.served import ServedGraph
from stepwire_server.loops import graph_runner, run_despite_exits
from stepwire_server.telemetry.logs import set_up_logging
from stepwire_server.telemetry.tracing import set_up_exporter

_COLLECT_SECONDS = 0.1


def main(launch: Launch) -> None:
    for descriptor in (launch.socket_fd, launch.lifeline_fd):
        os.set_inheritable(descriptor, False)
    set_up_logging(launch.log_format, launch.log_level)
    _label_prints()
    with graph_runner() as runner:
        # SIGINT gets a handler, so only a node raises this.
        run_despite_exits(runner.get_loop(), _serve(launch), KeyboardInterrupt)


async def _serve(launch: Launch) -> None:
    loaded = asyncio.Event()

    async def load(project: Project | None) -> Mapping[str, ServedGraph]:
        graphs = await load_graphs(project)
        set_up_exporter()
        loaded.set()
        return graphs

    executor = Executor(load, Limits.among(launch))
    # A supervisor such as systemd signals every process, and the runs must get time to drain.
    signal.signal(signal.SIGTERM, lambda *_: executor.ask_to_be_replaced("it was sent SIGTERM"))
    signal.signal(signal.SIGINT, lambda *_: executor.ask_to_be_replaced("it was sent SIGINT"))
    _free_forked_children()
    collecting = asyncio.create_task(_collect_garbage(loaded))
    await executor.serve(socket.socket(fileno=launch.socket_fd), _exit_soon)
    collecting.cancel()


async def _collect_garbage(loaded: asyncio.Event) -> NoReturn:
    await loaded.wait()
    collector = TimedCollector()
    while True:
        await asyncio.sleep(_COLLECT_SECONDS)
        collector.collect_if_due()


def _exit_soon() -> None:
    """Exit handlers may flush what they hold, but no node that runs on is waited for."""
    deadline = Timer(EXIT_SECONDS, os.killpg, [0, signal.SIGKILL])
    deadline.daemon = True
    deadline.start()


def _free_forked_children() -> None:
    """A node's process pool gets children like a plain script's, which `terminate()` ends."""
    mask = partial(signal.pthread_sigmask, mask=[signal.SIGTERM])

    def in_child() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(-1)
        mask(signal.SIG_UNBLOCK)

    # The signal is blocked meanwhile, or one sent just after the fork would find our handler.
    os.register_at_fork(
        before=partial(mask, signal.SIG_BLOCK),
        after_in_parent=partial(mask, signal.SIG_UNBLOCK),
        after_in_child=in_child,
    )


def _label_prints() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # By the line, or a kill would lose what was printed.
        sys.stdout.reconfigure(line_buffering=True)
        sys.stdout = LabelledOutput(sys.stdout)
