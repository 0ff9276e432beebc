"""The agent that users write: `create_agent` with two middlewares and two tools.

Its model answers at once: a question with two tool calls, and their results with 60 tokens.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, ToolCallLimitMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool

TOKENS = 60


@tool
async def weather(city: str) -> str:
    """Look up the weather."""
    return f"Sunny in {city}"


@tool
async def news(city: str) -> str:
    """Look up the news."""
    return f"All is calm in {city}"


class InstantModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "instant"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, stop=None, run_manager=None, **options):
        if messages[-1].type == "tool":
            pieces = [AIMessageChunk(f"word{number} ") for number in range(TOKENS)]
        else:
            calls = [
                {
                    "name": name,
                    "args": '{"city": "Oslo"}',
                    "id": f"{name}{len(messages)}",
                    "index": i,
                }
                for i, name in enumerate(("weather", "news"))
            ]
            pieces = [AIMessageChunk("", tool_call_chunks=calls)]
        return (ChatGenerationChunk(message=piece) for piece in pieces)

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        for chunk in self._stream(messages):
            yield chunk


agent = create_agent(
    InstantModel(),
    [weather, news],
    middleware=[ModelCallLimitMiddleware(run_limit=10), ToolCallLimitMiddleware(run_limit=10)],
)
