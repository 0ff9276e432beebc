"""Format 1 and LangGraph count a task's concurrent questions among its others."""

import asyncio

import pytest

from stepwire import Command, entrypoint, interrupt
from tests.engine.test_answers import THREAD, FormatOneSaver


async def mail_then_pay(ask):
    async def mail():
        return ask("mail?")

    return [await asyncio.create_task(mail()), ask("pay?")]


async def test_a_later_question_keeps_its_number_in_a_step_of_format_1(monkeypatch):
    @entrypoint(checkpointer=FormatOneSaver())
    async def flow(_):
        return await mail_then_pay(interrupt)

    with monkeypatch.context() as format_1:
        format_1.setattr("stepwire.pregel.task_attempt.in_program_order", lambda _: True)
        await flow.ainvoke(1, THREAD)
    result = await flow.ainvoke(Command(resume="yes"), THREAD)
    assert [item.value for item in result["__interrupt__"]] == ["pay?"]


@pytest.mark.parametrize("answered_there", [0, 1])
async def test_an_imported_answer_never_reaches_a_later_question(answered_there):
    pytest.importorskip("langgraph")
    from langgraph import types

    from tests.converted.test_thread_conversion import THREAD, TheirSaver, imported, line

    async def node(_):
        return {"log": await mail_then_pay(types.interrupt)}

    theirs = line(("node", node), checkpointer=TheirSaver())
    for input in [{}, types.Command(resume="to mail?")][: answered_there + 1]:
        await theirs.ainvoke(input, THREAD)
    ours = imported(theirs)
    for _ in range(3):
        for question in ours.get_state(THREAD).interrupts:
            await ours.ainvoke(Command(resume=f"to {question.value}"), THREAD)
    assert ours.get_state(THREAD).values == {"log": ["to mail?", "to pay?"]}
