"""Lets a test see which nodes of a server have run, and hold them where they are.

A node connects, says its name and waits for the answer, which comes once that gate is open.
"""

import select
import socket
from collections import Counter, defaultdict
from contextlib import suppress
from threading import Condition, Thread

from tests.support.server import PATIENCE


class Gates:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.visits = Counter()
        self._shut = set()
        self._held = defaultdict(list)
        self._changed = Condition()
        Thread(target=self._accept, daemon=True).start()

    def shut(self, *names):
        with self._changed:
            self._shut.update(names)

    def open(self, name):
        with self._changed:
            self._shut.discard(name)
            self.let_through(name)

    def let_through(self, name):
        """Only those that are waiting now."""
        with self._changed:
            for connection in self._held.pop(name, ()):
                _let_through(connection)

    def wait_for(self, name, visits=1):
        with self._changed:
            arrived = self._changed.wait_for(lambda: self.visits[name] >= visits, PATIENCE)
        assert arrived, f"{name!r} had {self.visits[name]} visits, not {visits}"

    def holds(self, name):
        """How many nodes wait at that gate, without those whose process has died."""
        with self._changed:
            held = self._held[name]
            return len(held) - len(select.select(held, [], [], 0)[0])

    def close(self):
        for name in list(self._shut):
            self.open(name)
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                name = connection.recv(256).decode()
                with self._changed:
                    self.visits[name] += 1
                    if name in self._shut:
                        self._held[name].append(connection)
                    else:
                        _let_through(connection)
                    self._changed.notify_all()


def _let_through(connection):
    with connection, suppress(OSError):
        connection.sendall(b".")
