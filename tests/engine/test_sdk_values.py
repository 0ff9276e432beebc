"""What LangChain and the providers' SDKs hand to a node, from their real clients."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pydantic
import pytest

pytest.importorskip("anthropic")
pytest.importorskip("langchain_openai")

import anthropic
import openai
from langchain_core.agents import AgentAction
from langchain_core.documents import Document
from langchain_core.documents.base import Blob
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.runnables.utils import AddableDict
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from stepwire.codec import decode, encode
from tests.support.mock_llm import MockLLM, Reply

ASK = {"model": "mock", "messages": [{"role": "user", "content": "Hi"}]}
ANSWER = '{"city": "Oslo"}'
MESSAGE = {
    "id": "1",
    "type": "message",
    "role": "assistant",
    "model": "mock",
    "novel": [1],
    "content": [{"type": "text", "text": ANSWER}],
    "usage": {"input_tokens": 1, "output_tokens": 2},
}
EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"content": []}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ANSWER}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_stop"},
]
OUTPUT = [{"type": "output_text", "text": ANSWER, "annotations": []}]
RESPONSE = {
    "id": "1",
    "object": "response",
    "created_at": 0,
    "model": "mock",
    "tools": [],
    "output": [{"type": "message", "id": "2", "role": "assistant", "content": OUTPUT}],
}


class Place(pydantic.BaseModel):
    city: str


class Provider(BaseHTTPRequestHandler):
    """Anthropic's messages, and OpenAI's responses."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        kind, body = "application/json", json.dumps(MESSAGE if "messages" in request else RESPONSE)
        if request.get("stream"):
            kind = "text/event-stream"
            body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in EVENTS)
        self.send_response(200)
        for header in ("content-type", kind), ("request-id", "req"), ("x-request-id", "req"):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def llm():
    with MockLLM() as llm:
        llm.script(*[Reply(ANSWER)] * 4)
        yield llm


FRESH = f"""
import sys, types, pydantic
from stepwire.codec import decode, encode
home = sys.modules[{__name__!r}] = types.ModuleType({__name__!r})
home.Place = pydantic.create_model("Place", city=(str, ...), __module__=home.__name__)
values = decode(sys.stdin.buffer.read())
for value in values:
    if isinstance(value, pydantic.BaseModel):
        value.model_dump(warnings=False)
sys.stdout.buffer.write(encode(values))
"""


def assert_stored(values):
    """Here, and in a process that has not imported the library."""
    for value, restored in zip(values, decode(data := encode(values)), strict=True):
        assert (type(restored), restored) == (type(value), value)
    assert decode(subprocess.check_output([sys.executable, "-c", FRESH], input=data)) == values


def test_openai(llm, provider):
    with openai.OpenAI(base_url=llm.url, api_key="mock") as client:
        chat = client.chat.completions
        values = [chat.create(**ASK), chat.parse(**ASK, response_format=Place)]
        values += chat.create(**ASK, stream=True)
        with chat.stream(**ASK, response_format=Place) as stream:
            values += [*stream, stream.get_final_completion()]
    with openai.OpenAI(base_url=provider, api_key="mock") as client:
        response = client.responses.parse(model="mock", input="Hi", text_format=Place)
    assert_stored([*values, response, openai.NOT_GIVEN, openai.not_given, openai.omit])
    restored = decode(encode(response))
    assert (restored.output_parsed, restored._request_id) == (Place(city="Oslo"), "req")


def test_anthropic(provider):
    ask = ASK | {"max_tokens": 9}
    with anthropic.Anthropic(base_url=provider, api_key="mock") as client:
        values = [client.messages.create(**ask), client.messages.parse(**ask, output_format=Place)]
        values += [client.beta.messages.create(**ask), *client.messages.create(**ask, stream=True)]
        with client.messages.stream(**ask) as stream:
            values += [*stream, stream.get_final_message()]
    assert_stored([*values, anthropic.NOT_GIVEN, anthropic.omit])
    assert decode(encode(values[1])).parsed_output == Place(city="Oslo")


def test_a_providers_error_keeps_its_class_status_and_body():
    with MockLLM() as llm, openai.OpenAI(base_url=llm.url, api_key="mock-secret") as client:
        llm.script(Reply("Too long", status=400))
        with pytest.raises(openai.BadRequestError) as caught:
            client.chat.completions.create(**ASK)
    error = decode(data := encode(caught.value))
    assert (type(error), str(error)) == (openai.BadRequestError, str(caught.value))
    assert (error.status_code, error.body) == (400, {"message": "Too long"})
    assert b"mock-secret" not in data


def test_a_class_that_an_sdk_has_moved_is_found(monkeypatch):
    usage = openai.types.CompletionUsage(completion_tokens=1, prompt_tokens=1, total_tokens=2)
    data = encode(usage)
    monkeypatch.delattr(sys.modules[type(usage).__module__], "CompletionUsage")
    assert decode(data) == usage


def test_langchain(llm):
    @tool(response_format="content_and_artifact")
    def search(query: str):
        """Search."""
        return "found", [Document("text", metadata={"page": 1}, id="1")]

    model = ChatOpenAI(base_url=llm.url, api_key="mock", model="mock")
    prompt = ChatPromptTemplate([("system", "Be {mood}")])
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    reply = AIMessage("Hi", usage_metadata=usage, foo=1)
    values = [
        *(reply, reply.text, reply.content_blocks, StrOutputParser().invoke(reply)),
        model.with_structured_output(Place, include_raw=True).invoke("Hi"),
        *(*model.stream("Hi"), model.generate([[HumanMessage("Hi")]])),
        search.invoke({"type": "tool_call", "name": "search", "args": {"query": "a"}, "id": "1"}),
        *(prompt, prompt.invoke({"mood": "kind"}), PromptTemplate.from_template("a").invoke({})),
        *(AgentAction("search", "a", "log"), AddableDict(a=1), Blob.from_data(b"a")),
    ]
    model.root_client.close()
    assert_stored(values)
