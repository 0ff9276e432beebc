"""Served graphs whose classes have an `astream` of their own."""

from contextlib import aclosing, suppress

from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, interrupt

from tests.ecosystem.comparing import chain


class Screening(CompiledStateGraph):
    """Edits the input and the config, reads the thread, and keeps one node's updates back."""

    async def astream(self, input, config=None, **options):
        earlier = (await self.aget_state(config)).values.get("log", [])
        if not isinstance(input, Command):
            input = {"log": [*input["log"], f"after {len(earlier)}"]}
        config = config | {"configurable": config["configurable"] | {"user": "ann"}}
        async for event in super().astream(input, config, **options):
            if not (event[-2] == "updates" and "secret" in event[-1]):
                yield event


class Misbehaving(CompiledStateGraph):
    async def astream(self, input, config=None, **options):
        stream = super().astream
        match input["log"][0]:
            case "leaves":
                async with aclosing(stream(input, config, **options)) as events:
                    yield await anext(events)
            case "swallows":
                with suppress(ZeroDivisionError):
                    async for event in stream(input, config, **options):
                        yield event
            case "repeats":
                for _ in range(2):
                    async for event in stream(input, config, **options):
                        yield event
            case "moves":
                async for event in stream(input, {"configurable": {"thread_id": "other"}}):
                    yield event
            case "blocks":
                yield self.invoke(input, config)


screening = chain(
    secret=lambda _, config: {"log": [config["configurable"]["user"]]},
    below=chain(ask=lambda _: {"log": [interrupt("ok?")]}),
)
screening.__class__ = Screening
misbehaving = chain(divide=lambda state: {"log": [1 / (state["log"] != ["swallows"])]})
misbehaving.__class__ = Misbehaving
