"""What a transformer redacts shows in no part of a reply."""

import json

import pytest

from tests.engine.chat_models import chain

middleware = pytest.importorskip("langchain.agents.middleware")

from langchain_core.language_models import GenericFakeChatModel  # noqa: E402
from langchain_core.messages import AIMessageChunk  # noqa: E402
from langchain_core.outputs import ChatGenerationChunk  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

ADDRESS, REDACTED = "ada@example.com", "[REDACTED_EMAIL]"


def stream(*chunks):
    class Model(GenericFakeChatModel):
        def _stream(self, *_, **__):
            yield from (ChatGenerationChunk(message=AIMessageChunk(**it)) for it in chunks)

    return Model(messages=iter(())).stream("x")


def replies(node):
    transformers = middleware.PIIMiddleware("email", apply_to_output=True).transformers
    graph = chain(("a", node), message_form="langchain")
    return list(graph.stream_events({}, version="v3", transformers=transformers).messages)


def reply_of(*chunks):
    [reply] = replies(lambda _: list(stream(*chunks)) and None)
    assert ADDRESS not in repr(reply.output)
    return reply


def test_a_calls_arguments():
    args = json.dumps({"to": ADDRESS})
    call = {"name": "send", "args": args, "id": "1", "index": 0}
    raw = {"tool_calls": [{"function": {"arguments": args}}]}
    reply = reply_of({"content": "Ok", "tool_call_chunks": [call], "additional_kwargs": raw})
    assert reply.output.content == "Ok"
    assert [call["args"] for call in reply.output.tool_calls] == [{"to": REDACTED}]


@pytest.mark.parametrize(
    "chunk",
    [
        {"content": "", "additional_kwargs": {"reasoning_content": f"To {ADDRESS}"}},
        {"content": [{"type": "thinking", "thinking": f"To {ADDRESS}", "index": 0}]},
    ],
)
def test_reasoning(chunk):
    reply = reply_of(chunk)
    assert str(reply.reasoning) == f"To {REDACTED}"
    assert reply.output.content_blocks == [{"type": "reasoning", "reasoning": f"To {REDACTED}"}]


def test_the_blocks_beside_an_edited_text_are_kept():
    image = {"type": "image", "url": "a.png"}
    reply = reply_of({"content": [{"type": "text", "text": ADDRESS, "index": 0}, image]})
    assert reply.output.content == [{"type": "text", "text": REDACTED}, image]


def test_replies_that_stream_together_are_redacted_apart():
    padding = " and so on" * 30

    def node(_):
        first = stream({"content": "To ada@exa"}, {"content": f"mple.com{padding}"})
        second = stream({"content": f" Hello{padding}"}, {"content": "!"})
        list(zip(first, second, strict=True))

    texts = [str(reply.text) for reply in replies(node)]
    assert texts == [f"To {REDACTED}{padding}", f" Hello{padding}!"]


def test_a_reply_that_is_cut_short_and_not_edited_keeps_all_that_came():
    call = {"name": "send", "args": "{}", "id": "1", "index": 0}
    chunk = {"content": "Ok", "tool_call_chunks": [call], "additional_kwargs": {"a": 1}}
    held = []

    def node(_):
        held.append(stream(chunk, chunk))
        next(held[0])

    [reply] = chain(("a", node)).stream_events({}, version="v3").messages
    assert (reply.output.tool_calls[0]["id"], reply.output.additional_kwargs) == ("1", {"a": 1})
