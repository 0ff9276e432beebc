"""A step that was imported keeps LangGraph's ids. Those below are what LangGraph 1.3 gives."""

import operator
from typing import Annotated, TypedDict

import pytest

from stepwire import Command, InMemorySaver, RecentStates, Send, StateGraph, interrupt, task
from stepwire.checkpoints.adopted import Adopted, shown_id
from stepwire.checkpoints.ids import CheckpointIds, created_at, interrupt_id
from stepwire.checkpoints.journal import Journal
from stepwire.checkpoints.model import Checkpoint, Outcome, PendingInput, Provenance
from stepwire.constants import RETURN
from stepwire.hosting import BLOCKING, ThreadReader

ID = "1f2085dd-d6ea-6efe-8000-92e766e17f31"
TIME = "2027-01-04T16:42:44.190582+00:00"
WORK = "44be440a-0649-728a-cf4c-a3d33dbfe5b9"
CALL = "efc42473-79e1-0a18-009f-b4124a648ac1"
THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    log: Annotated[list, operator.add]


def adopted(work, outcomes=(), answers=None, questions=None, sends=(), version=4, **options):
    """A graph whose thread is about to run `work`."""
    saver = InMemorySaver()
    journal = Journal(ThreadReader(saver, "t", BLOCKING), "", None)
    journal.descend_from(None)
    journal.set_provenance(Provenance({}, {}, ""))
    ids = Adopted(ID, TIME, "", 1, version, {}, questions or {})
    unseen = [] if sends else ["branch:to:work"]
    point = Checkpoint(ID, None, 0, "loop", unseen, [], f"{ID}.0", ID, True, ids)
    journal.checkpoint(point, {}, list(sends))
    journal.add(*(journal.outcome(*item) for item in outcomes))
    journal.flush(journal.pending_input(PendingInput(answers=answers or {})))
    builder = StateGraph(State).add_node("work", work, **options)
    return builder.add_edge("__start__", "work").compile(saver)


def test_the_step_keeps_its_ids_and_its_time_and_the_thread_goes_on_after_it():
    graph = adopted(lambda _: {"log": ["done"]})
    state = graph.get_state(THREAD)
    assert (state.tasks[0].id, state.created_at) == (WORK, TIME)
    graph.invoke(None, THREAD)
    after = graph.get_state(THREAD)
    assert (after.values, after.parent_config) == ({"log": ["done"]}, state.config)
    assert after.config["configurable"]["checkpoint_id"] > ID


def test_a_send_and_the_oldest_format_have_ids_of_their_own():
    sent, old = (
        adopted(lambda _: None, sends=[Send("work", {})]),
        adopted(lambda _: None, version=1),
    )
    assert [it.get_state(THREAD).tasks[0].id for it in (sent, old)] == [
        "3f199573-334c-b5c2-9a31-ed8497185214",
        "e818c472-aa4a-a281-970d-f149fd5b5360",
    ]


def test_a_call_finds_the_result_that_was_stored_under_its_id():
    @task
    def pay():
        raise AssertionError("It had finished.")

    @task
    def outer():
        return pay().result()

    stored = [(CALL, Outcome("done", [(RETURN, "paid")]))]
    graph = adopted(lambda _: {"log": [outer().result()]}, stored)
    assert graph.invoke(None, THREAD) == {"log": ["paid"]}


def test_a_handler_finds_its_result():
    stored = [
        (WORK, Outcome("failed", error="Oops")),
        ("8a1b3bb3-2f11-3056-a946-63de2e585e42", Outcome("done", [("log", [1])])),
    ]
    graph = adopted(lambda _: None, stored, error_handler=lambda _: {"log": ["again"]})
    assert graph.invoke(None, THREAD) == {"log": [1]}


@pytest.mark.parametrize("number", [1, 0], ids=["numbered", "one id for all"])
def test_a_question_has_the_id_that_was_shown_and_earlier_answers_stand(number):
    first, second = (interrupt_id(WORK, index) for index in range(2))
    shown = shown_id(f"work:{WORK}", number)
    graph = adopted(
        lambda _: {"log": [interrupt("first?"), interrupt("second?")]},
        answers={first: "a"},
        questions={first: first, second: shown},
    )
    assert [it.id for it in graph.invoke(None, THREAD)["__interrupt__"]] == [shown]
    assert graph.invoke(Command(resume={shown: "b"}), THREAD) == {"log": ["a", "b"]}


def test_ids_keep_rising_after_one_of_version_6():
    ids, future = CheckpointIds(), "1f9085dd-d6ea-6efe-ffff-ffffffffffff"
    ids.stay_after(future)
    made = [future, ids.next(), ids.next()]
    assert made == sorted(set(made))
    assert created_at(ID).isoformat().startswith(TIME[:22])


def test_recent_states_are_kept_apart_by_thread():
    recent = RecentStates()
    recent.of("a").put(ID, {"key": b"value"}, None)
    assert (recent.of("a").get(ID), recent.of("b").get(ID)) == ({"key": b"value"}, None)
