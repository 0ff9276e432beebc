"""Values that libraries hand to a node, each made from a number."""

import numpy as np
import pandas as pd
from anthropic.types import TextBlock
from dateutil import parser, relativedelta
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from openai.types import CompletionUsage
from pydantic import BaseModel


class Order(BaseModel):
    number: int
    items: list[str]


_KINDS = [
    lambda n: AIMessage(f"text {n}").text,
    lambda n: Document(f"page {n}", metadata={"number": n}),
    lambda n: CompletionUsage(prompt_tokens=n, completion_tokens=1, total_tokens=n + 1),
    lambda n: TextBlock(type="text", text=f"block {n}"),
    lambda n: Order(number=n, items=["tea"]),
    lambda n: np.arange(n, n + 4, dtype="f4").reshape(2, 2),
    np.int32,
    lambda n: pd.Series([n, 1.5]),
    lambda n: pd.DataFrame({"number": [n], "name": ["a"]}),
    lambda n: parser.parse(f"2020-01-02 03:{n % 60:02} +02:00"),
    lambda n: relativedelta.relativedelta(months=n),
]


def library_value(number):
    return _KINDS[number % len(_KINDS)](number)
