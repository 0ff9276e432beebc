"""A TCP proxy to the tests' own PostgreSQL that fails as networks do."""

import socket
from contextlib import suppress
from threading import Thread


class FaultyProxy:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._links = []
        self._lingering = set()
        self._silenced = set()
        self._fatal_word = None
        self._accepting = Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def lose_the_answer_to(self, word):
        """The next statement that has this word reaches the database, and its answer nobody."""
        self._fatal_word = word

    def cut_off_clients(self):
        """The database goes on believing that they are connected."""
        for client, server in list(self._links):
            self._lingering.add(server)
            _shut(client)

    def fall_silent(self):
        """The open connections carry nothing more, and stay open. New ones work."""
        self._silenced.update(end for link in self._links for end in link)

    def close(self):
        _shut(self._listener)
        self._accepting.join()  # A connection that is just being made must not get away.
        for connection in (self._listener, *(end for link in self._links for end in link)):
            _shut(connection)
            connection.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(self._target)
                self._links.append((client, server))
                for ends in ((client, server), (server, client)):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if self._fatal_word and self._fatal_word in data:
                    self._fatal_word = None
                    self._lingering.add(sink)
                    _shut(source)
                if source not in self._silenced:
                    sink.sendall(data)
        if sink not in self._lingering:
            _shut(sink)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
