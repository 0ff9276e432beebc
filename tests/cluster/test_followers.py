"""Those who wait in a cluster: what they cost, and what they are told."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from tests.cluster.support import freeze, wake
from tests.service.helpers import payloads, read_until
from tests.support.faulty_proxy import FaultyProxy


class CountingProxy(FaultyProxy):
    """Counts the messages in which a word goes to the database."""

    def __init__(self, port, word):
        self.word, self.count = word, 0
        super().__init__(port)

    def _pass_on(self, source, sink):
        proxy = self

        class Counted:
            def recv(self, size):
                data = source.recv(size)
                proxy.count += proxy.word in data
                return data

        super()._pass_on(Counted(), sink)


def ask(server, path):
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall(f"GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
    return connection


def test_idle_followers_share_their_polling(cluster, postgres):
    with closing(CountingProxy(postgres.port, b"/idle")) as proxy, ExitStack() as followers:
        url = cluster.url.replace(str(postgres.port), str(proxy.port))
        server = cluster.server(database_url=url, takeover_seconds=1, heartbeat_seconds=1)
        for number in range(100):
            server.post("/langgraph/threads", {"thread_id": f"idle-{number}"})
        paths = [f"/langgraph/threads/idle-{number}/stream" for number in range(100)]
        streams = [followers.enter_context(ask(server, path)) for path in paths]

        def next_heartbeat():
            for stream in streams:
                while b"heartbeat" not in stream.recv(4096):
                    pass

        next_heartbeat()
        before = proxy.count
        next_heartbeat()
        assert 0 < proxy.count - before < 50


def test_polling_finds_what_no_notification_told(cluster, postgres, gates):
    with closing(FaultyProxy(postgres.port)) as proxy:
        deaf = cluster.server(
            direct_database_url=cluster.url.replace(str(postgres.port), str(proxy.port)),
            graphs=["echo"],
        )
    other = cluster.server()
    deaf.post("/langgraph/threads", {"thread_id": "t"})
    gates.shut("a", "b")
    with deaf.http.stream("GET", "/langgraph/threads/t/stream") as thread:
        run = other.submit("steps", {"port": gates.port}, thread_id="t", stream_mode="custom")
        assert any(run["run_id"] in line for line in thread.iter_lines())
    with ThreadPoolExecutor() as pool:
        waiting, frames = pool.submit(deaf.wait, run), deaf.follow(run)
        read_until(frames, "in a")
        gates.open("a")
        read_until(frames, "in b")
        gates.open("b")
        assert list(frames)[-1].event == "end"
        assert waiting.result()["status"] == "success"


def test_a_woken_server_tells_nothing_of_its_superseded_attempt(cluster, gates):
    sleeper = cluster.server()
    gates.shut("a")
    run = sleeper.submit("steps", {"port": gates.port}, stream_mode="custom")
    frames = sleeper.follow(run)
    read_until(frames, "in a")
    heir = cluster.server()
    freeze(sleeper)
    gates.open("a")  # Its executor goes on, and has reports waiting when it wakes.
    assert heir.wait(run)["status"] == "success"
    with ask(sleeper, f"/runs/{run['run_id']}") as asked:
        wake(sleeper)
        with asked.makefile("rb") as answer:
            head = b"".join(iter(answer.readline, b"\r\n"))
            size = int(head.partition(b"content-length: ")[2].split()[0])
            assert b'"status":"success"' in answer.read(size)
    rest = list(frames)
    assert rest[0].event == "restart"
    assert payloads(rest, "custom") == ["in a", "in b", "in c"]
