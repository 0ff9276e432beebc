"""A local stand-in for OpenAI's chat completions.

    with MockLLM() as llm:                      # llm.env configures a client or a server
        llm.script("Hello there", Reply(calls=[("send_message", {"to": "Bo", "text": "Hi"})]))
        gate = llm.hold(after=2)                # the next reply stops after two words
        ...; gate.wait(); ...; gate.open()

Once the script has run out, it echoes: "You said: …", or after tool calls "Result: …". A user's
message of the form `call NAME {"json": "arguments"}` is answered with that tool call.
"""

import json
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, takewhile
from threading import Event, Thread

PATIENCE = 60


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """`(name, arguments)`: a dict, or text to send as it is."""
    status: int = 200
    """With another status, `text` is the error's message."""
    cut_after: int | None = None
    """End the stream, unfinished, after so many pieces."""


class Gate:
    def __init__(self, after):
        self.after = after
        self.reached = Event()
        self.opened = Event()

    def wait(self):
        assert self.reached.wait(PATIENCE), "No reply reached the gate."

    def open(self):
        self.opened.set()


class MockLLM:
    def __init__(self):
        self.requests = []
        """The body of each request, with its `authorization` header added."""
        self._replies = deque()
        self._gates = deque()
        self._all_gates = []
        self._numbers = count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.llm = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_MODEL": "mock",
            "OPENAI_API_KEY": "mock-secret",
        }

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for gate in self._all_gates:
            gate.open()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *replies):
        self._replies += [Reply(reply) if isinstance(reply, str) else reply for reply in replies]

    def hold(self, after=1):
        """Hold the next reply that has no gate yet, once it has sent `after` pieces."""
        gate = Gate(after)
        self._gates.append(gate)
        self._all_gates.append(gate)
        return gate

    def next_reply(self, request):
        self.requests.append(request)
        reply = self._replies.popleft() if self._replies else _echo(request["messages"])
        return reply, self._gates.popleft() if self._gates else None, next(self._numbers)


def _echo(messages):
    results = list(takewhile(lambda message: message["role"] == "tool", reversed(messages)))
    if results:
        return Reply("Result: " + " ".join(message["content"] for message in reversed(results)))
    said = messages[-1]["content"]
    if not isinstance(said, str):
        said = "".join(block.get("text", "") for block in said)
    call = re.fullmatch(r"call (\w+) (\{.*\})", said)
    return Reply(calls=[call.groups()]) if call else Reply(f"You said: {said}")


def _tool_calls(reply, number):
    return [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            },
        }
        for index, (name, arguments) in enumerate(reply.calls)
    ]


def _deltas(text, calls):
    """Each word is a piece, and each call is three: its name, and two halves of its arguments."""
    for word in re.findall(r" *[^ ]+| +", text):
        yield {"content": word}
    for index, call in enumerate(calls):
        arguments = call["function"]["arguments"]
        head = {**call, "function": {**call["function"], "arguments": ""}}
        yield {"tool_calls": [{"index": index, **head}]}
        for half in (arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": half}}]}


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request["authorization"] = self.headers["authorization"]
        reply, gate, number = self.server.llm.next_reply(request)
        calls = _tool_calls(reply, number)
        self.envelope = {"id": f"chatcmpl-{number}", "created": 0, "model": request["model"]}
        self.reason = "tool_calls" if calls else "stop"
        with suppress(ConnectionError):  # The client has cancelled.
            if reply.status != 200:
                self._send_json(reply.status, {"error": {"message": reply.text}})
            elif request.get("stream"):
                self._stream(reply, calls, gate)
            else:
                message = {"role": "assistant", "content": reply.text, "tool_calls": calls}
                choice = {"index": 0, "message": message, "finish_reason": self.reason}
                self._send_json(200, {**self.envelope, "choices": [choice]})

    def _stream(self, reply, calls, gate):
        self._begin(200, "text/event-stream")
        self._send_delta({"role": "assistant", "content": ""})
        for sent, delta in enumerate([*_deltas(reply.text, calls), {}]):
            if gate and sent == gate.after:
                gate.reached.set()
                gate.opened.wait(PATIENCE)
            if sent == reply.cut_after:
                return
            self._send_delta(delta, None if delta else self.reason)
        self.wfile.write(b"data: [DONE]\n\n")

    def _send_delta(self, delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        chunk = {**self.envelope, "object": "chat.completion.chunk", "choices": [choice]}
        self.wfile.write(f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode())

    def _send_json(self, status, body):
        self._begin(status, "application/json")
        self.wfile.write(json.dumps(body).encode())

    def _begin(self, status, content_type):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()

    def log_message(self, *_):
        pass
