"""Turns Ctrl-C into a drain, a second into a cancel, and a third into leaving at once."""

from __future__ import annotations

import os
import signal
from queue import SimpleQueue
from threading import Event, Thread
from typing import Self

from stepwire_client import Client, ClientError, Run
from stepwire_server.cli.terminal import ABANDONED, say


class StopKeys:
    """For one run, from before it is posted: a key pressed by then takes effect once it is known.

    Requests go from threads of their own, so that following the run is never cut short.
    """

    def __init__(self, client: Client) -> None:
        self.presses = 0
        self._client = client
        self._known = Event()
        self._over = False
        self._pressed: SimpleQueue[int] = SimpleQueue()  # Its `put` is safe in a signal handler.

    def __enter__(self) -> Self:
        Thread(target=self._listen, daemon=True).start()
        self._handlers = {
            number: signal.signal(number, self._press) for number in (signal.SIGINT, signal.SIGTERM)
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self._over = True
        self._pressed.put(0)

    def aim_at(self, run: Run) -> None:
        self._run = run
        self._known.set()

    def _press(self, *_: object) -> None:
        self.presses += 1
        if self.presses > 2:
            os._exit(ABANDONED)
        self._pressed.put(self.presses)

    def _listen(self) -> None:
        while press := self._pressed.get():
            Thread(target=self._stop, args=[press > 1], daemon=True).start()

    def _stop(self, cancel: bool) -> None:
        if cancel:
            say("\nCancelling. Ctrl-C again leaves without waiting.", "yellow")
        else:
            say("\nDraining: the running nodes finish first. Ctrl-C again cancels them.", "yellow")
        self._known.wait()
        try:
            self._client.cancel(self._run) if cancel else self._client.drain(self._run, "Ctrl-C")
        except (ClientError, RuntimeError) as error:  # The latter is httpx's, once it is closed.
            if not self._over:
                say(f"The run may still be going: {error}", "red")
