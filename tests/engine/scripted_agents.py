"""The LangChain model and tools of random graphs. Each gives the same for the same input."""

import json
from typing import Annotated

from langchain_core.language_models.chat_models import BaseChatModel, generate_from_stream
from langchain_core.messages import AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import InjectedToolCallId, StructuredTool
from pydantic import BaseModel


class Marked(BaseModel):
    mark: int


class MarkedCall(Marked):
    call_id: Annotated[str, InjectedToolCallId]


class ScriptedModel(BaseChatModel):
    """Streams two words, and then each tool call in two fragments."""

    speaker: str
    mark: int
    requests: tuple

    @classmethod
    def of(cls, node, mark):
        return cls(speaker=node.name, mark=mark, requests=node.requests)

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, *args, **kwargs):
        return generate_from_stream(self._stream())

    def _stream(self, *args, **kwargs):
        for word in (self.speaker, f" says {self.mark}"):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        for index, name in enumerate(self.requests):
            args = json.dumps({"mark": "no number" if name == "misuse" else self.mark + index})
            opening = {"name": name, "id": f"{self.speaker}{self.mark}.{index}", "args": args[:4]}
            for fragment in (opening, {"args": args[4:]}):
                chunk = AIMessageChunk("", tool_call_chunks=[fragment | {"index": index}])
                yield ChatGenerationChunk(message=chunk)

    async def _agenerate(self, *args, **kwargs):
        return self._generate()

    async def _astream(self, *args, **kwargs):
        for chunk in self._stream():
            yield chunk


class Toolbox:
    """The tools of one `ToolNode`. There is no "invent", and "misuse" gets bad arguments."""

    def __init__(self, world, subgraph, to_parent):
        self.world, self.engine = world, world.engine
        self.subgraph, self.to_parent = subgraph, to_parent

    def tools(self):
        simple = [self.look, self.misuse, self.ask, self.note, self.hand_up]
        pairs = [(function, self.as_coroutine(function)) for function in simple]
        return [
            StructuredTool(
                name=function.__name__,
                args_schema=MarkedCall if function in (self.note, self.hand_up) else Marked,
                func=function,
                coroutine=coroutine,
            )
            for function, coroutine in [*pairs, (self.delegate, self.adelegate)]
        ]

    def as_coroutine(self, function):
        async def coroutine(**arguments):
            await self.world.pause()
            return function(**arguments)

        return coroutine

    def look(self, mark):
        self.engine.get_stream_writer()({"looking at": mark})
        return {"found": mark}

    def misuse(self, mark):
        raise AssertionError("Its arguments never fit.")

    def ask(self, mark):
        return self.world.ask(f"tool{mark}?")

    def note(self, mark, call_id):
        return self.engine.Command(update=_noted("note", mark, call_id))

    def hand_up(self, mark, call_id):
        if not self.to_parent:
            return "There is nobody to hand to."
        command, update = self.engine.Command, _noted("hand_up", mark, call_id)
        return command(graph=command.PARENT, update=update, goto=self.to_parent)

    def delegate(self, mark):
        return self.subgraph and self.subgraph.invoke({"hash": mark})["hash"]

    async def adelegate(self, mark):
        return self.subgraph and (await self.subgraph.ainvoke({"hash": mark}))["hash"]


def _noted(tool, mark, call_id):
    # LangGraph would name the message too, but only after its `tools` event.
    answer = ToolMessage(f"noted {mark}", name=tool, tool_call_id=call_id)
    return {"hash": mark, "messages": [answer]}
