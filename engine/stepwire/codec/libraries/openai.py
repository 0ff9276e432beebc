"""The OpenAI SDK's sentinels. Its responses are pydantic models, which need no registration."""

import openai

from stepwire.codec.libraries.common import register_sentinels

register_sentinels(openai)
