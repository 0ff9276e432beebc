"""A chat model whose reply depends only on what it is shown, so that it survives a restart."""

import json
import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult


def call(name, /, **args):
    return {"name": name, "args": args}


class Scripted(BaseChatModel):
    """Makes each round of calls that has no results yet, and then repeats the last result."""

    rounds: list = []  # noqa: RUF012
    label: str = "call"
    says: str | None = None
    fails: bool = False

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _reply(self, messages):
        if self.fails:
            raise ConnectionError("The model is away.")
        pattern = re.compile(rf"{self.label}-(\d+)-")
        made = [pattern.match(getattr(message, "tool_call_id", "")) for message in messages]
        turn = max((int(match[1]) + 1 for match in made if match), default=0)
        if turn >= len(self.rounds):
            return AIMessage(self.says or f"Done: {messages[-1].text}")
        calls = [it | {"id": f"{self.label}-{turn}-{n}"} for n, it in enumerate(self.rounds[turn])]
        return AIMessage("", tool_calls=calls)

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages, *_, **__):
        reply = self._reply(messages)
        parts = [
            it | {"args": json.dumps(it["args"]), "index": n}
            for n, it in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(message=AIMessageChunk(reply.text[:5], tool_call_chunks=parts))
        yield ChatGenerationChunk(message=AIMessageChunk(reply.text[5:]))


def scripted(*rounds, **options):
    return Scripted(rounds=[it if isinstance(it, list) else [it] for it in rounds], **options)
