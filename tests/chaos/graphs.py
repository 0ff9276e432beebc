"""A graph whose right result is known, with a loop, a fan-out, a subgraph and a question."""

import asyncio
import operator
from typing import Annotated, TypedDict

import stepwire

ROUNDS = 3
WIDTH = 3


class State(TypedDict, total=False):
    job: str
    round: int
    log: Annotated[list, operator.add]


async def begin_round(state, writer):
    writer(f"{state['job']} round {state['round']}")
    await asyncio.sleep(0.01)
    return {"round": state["round"] + 1}


def prepare(state, writer):
    writer(state["job"])


async def finish(state):
    await asyncio.sleep(0.01)
    return {"log": [state["job"]]}


class Log(TypedDict):
    log: Annotated[list, operator.add]


def build(engine):
    def fan_out(state):
        jobs = [f"{state['job']} {state['round']}.{n}" for n in range(WIDTH)]
        return [engine.Send("work", {"job": job}) for job in jobs]

    def ask(state):
        return {"log": [engine.interrupt(state["job"])]}

    work = engine.StateGraph(State, output_schema=Log).add_sequence([prepare, finish])
    return (
        engine.StateGraph(State)
        .add_node(begin_round)
        .add_node("work", work.add_edge("__start__", "prepare").compile())
        .add_node(ask)
        .add_edge("__start__", "begin_round")
        .add_conditional_edges("begin_round", fan_out)
        .add_node("next", lambda _: None)
        .add_edge("work", "next")
        .add_conditional_edges(
            "next", lambda state: "begin_round" if state["round"] < ROUNDS else "ask"
        )
    )


graph = build(stepwire)


def expected_work(job):
    return [f"{job} {turn + 1}.{n}" for turn in range(ROUNDS) for n in range(WIDTH)]


def expected_events(job):
    return {*expected_work(job), *(f"{job} round {turn}" for turn in range(ROUNDS))}
