"""A graph on each engine, whose state holds values that JSON has no type for."""

import datetime as dt
import ipaddress
from typing import Any, TypedDict

import langgraph.graph
import langgraph.types
import numpy as np
import pandas as pd
import pydantic.v1
from dateutil import tz
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from openai import NOT_GIVEN
from openai.types import CompletionUsage

import stepwire


class Money:
    def __init__(self, cents):
        self.cents = cents


stepwire.register_type(
    Money, encode=lambda money: money.cents, decode=Money, to_json=lambda money: money.cents / 100
)


class Login(pydantic.v1.BaseModel):
    password: pydantic.v1.SecretStr


class State(TypedDict, total=False):
    value: Any
    types: list[str]


def make(state):
    day = pd.to_datetime(["2020-01-02", None])
    value = {
        "text": AIMessage("Hi").text,
        "message": AIMessage("Hi", foo=1),
        "document": Document("a", metadata={"score": np.float32(0.5)}),
        "usage": CompletionUsage(completion_tokens=1, prompt_tokens=1, total_tokens=2),
        "not_given": NOT_GIVEN,
        "array": np.array([[1, np.nan], [3, 4]]).T,
        "frame": pd.DataFrame({"n": pd.array([1, None]), "day": day}, ["a", "b"]),
        "series": pd.Series([1], name="n"),
        "moment": dt.datetime(2020, 1, 2, tzinfo=tz.gettz("Europe/Paris")),
        "address": ipaddress.ip_address("10.0.0.1"),
        "login": Login(password="secret"),
        "error": KeyError("key"),
        "money": Money(250),
    }
    return {"value": value}


def build(engine, interrupt):
    def ask(state):
        interrupt(state["value"]["array"])
        return {"types": [type(item).__name__ for item in state["value"].values()]}

    builder = engine.StateGraph(State).add_sequence([make, ask])
    return builder.add_edge(engine.START, "make").compile()


native = build(stepwire, stepwire.interrupt)
hosted = build(langgraph.graph, langgraph.types.interrupt)
