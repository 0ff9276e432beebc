"""What the tests of the clients have in common."""

import signal
from contextlib import aclosing
from pathlib import Path
from uuid import uuid4

import pytest

CONFIG = Path(__file__).with_name("stepwire.json")

all_flavours = pytest.mark.parametrize("server", ["plain", "langchain", "langgraph"], indirect=True)


def say(text):
    return {"messages": [{"type": "human", "content": text}]}


def texts(values):
    return [message["content"] for message in values["messages"]]


async def new_thread(client):
    return (await client.threads.create())["thread_id"]


async def collect(stream):
    return [part async for part in stream]


def named(parts, event):
    return [part.data for part in parts if part.event == event]


def tokens(parts):
    return [chunk["content"] for chunk, _ in named(parts, "messages") if chunk["content"]]


def is_mid_reply(part):
    return part.event == "messages" and part.data[0]["content"] == "said: "


async def read_until(stream, is_last):
    """The parts up to that one. Then the client leaves."""
    parts = []
    async with aclosing(stream):
        async for part in stream:
            parts.append(part)
            if is_last(part):
                return parts
    raise AssertionError(f"The stream ended after {parts}.")


class Gate:
    """Holds a reply in the middle until it is opened."""

    def __init__(self, server, name=None):
        self.name = name or str(uuid4())
        self.text = f"slow {self.name}"
        self.reply = f"You said: {self.text}"
        self._server = server

    def open(self):
        item = {"namespace": ["gates"], "key": self.name, "value": {}}
        assert self._server.http.put("/langgraph/store/items", json=item).status_code == 204

    def restart_server(self, how):
        """At a shutdown the reply is finished first. After a crash it starts over."""
        server = self._server
        if how == "crash":
            server.kill()
            server.start()
            self.open()
        else:
            server.process.send_signal(signal.SIGTERM)
            server.wait_for_log("Draining")
            self.open()
            assert server.wait_for_exit() == 0, server.log
            server.start()
