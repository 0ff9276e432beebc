"""What a hosted graph keeps across `kill -9` and a shutdown."""

import pytest

from stepwire import Command, GraphDrained, InMemorySaver, RunControl
from stepwire_server.graphs.loading import serve_graph

pytest.importorskip("langgraph")

from tests.converted.served import hosted_graphs
from tests.converted.served.driving import place, run

EMPTY = {"log": []}


class Forgetful(InMemorySaver):
    """Remembers each write, so that a test can go back to any moment at which a crash could be."""

    def __init__(self, writes=()):
        super().__init__()
        self.writes = []
        for records in writes:
            self.save("thread", records)

    def save(self, thread_id, records):
        self.writes.append(list(records))
        super().save(thread_id, records)


def outline(result):
    return result.values, [item.value for item in result.interrupts], result.paused


async def crashing_everywhere(graph, saver, input, address=None, **options):
    """Run, and check that a crash after any of the run's writes would have led to the same end."""
    start = len(saver.writes)
    result = await run(graph, saver, input, address=address, **options)
    for end in range(start + 1, len(saver.writes) + 1):
        survivor = Forgetful(saver.writes[:end])
        if any(not record.ns for write in saver.writes[start:end] for record in write):
            recovered = await run(graph, survivor, None, recovering=True, **options)
        else:
            recovered = await run(graph, survivor, input, address=address, **options)
        assert outline(recovered) == outline(result), f"after {end - start} writes"
    return result


def answering(result, answer, **fields):
    return Command(resume={result.interrupts[0].id: answer}, **fields)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("name", ["questions", "nested_questions", "parallel_questions"])
async def test_an_answer_or_update_is_neither_lost_nor_repeated(name, durability):
    graph, saver = await serve_graph(name, getattr(hosted_graphs, name)), Forgetful()
    result, turn = await run(graph, saver, EMPTY, durability=durability), 0
    while result.paused:
        turn += 1
        command = answering(result, turn, update={"log": [f"update {turn}"]})
        result = await crashing_everywhere(graph, saver, command, durability=durability)
    numbers = sorted(int(entry[-1]) for entry in result.values["log"] if entry[-1].isdigit())
    assert numbers == sorted([*range(1, turn + 1)] * 2)


@pytest.mark.parametrize(
    ("name", "options"),
    [("guarded", {}), ("nested_guarded", {}), ("steps", {"interrupt_after": ["a"]})],
)
async def test_a_breakpoint_is_neither_skipped_nor_repeated(name, options):
    graph, saver = await serve_graph(name, getattr(hosted_graphs, name)), Forgetful()
    assert (await crashing_everywhere(graph, saver, EMPTY, **options)).paused
    assert (await crashing_everywhere(graph, saver, None, **options)).values["log"] == list("abc")


@pytest.mark.parametrize(
    "input", [None, {"log": ["new"]}, Command(update={"log": ["u"]}), "answer"]
)
async def test_a_fork_is_neither_lost_nor_repeated(input):
    graph, saver = await serve_graph("graph", hosted_graphs.nested_question), Forgetful()
    first = await run(graph, saver, EMPTY)
    address = (await graph.state(place(saver))).config["configurable"]
    await run(graph, saver, answering(first, "old"))
    given = answering(first, "new") if input == "answer" else input
    fork = await crashing_everywhere(graph, saver, given, address)
    assert fork.paused or fork.values == {"log": ["first new", "work"]}
    assert fork.paused == (input != "answer")


async def test_an_update_does_not_pass_a_breakpoint_that_was_never_reported():
    graph, saver = await serve_graph("graph", hosted_graphs.guarded), Forgetful()
    await run(graph, saver, EMPTY)
    cut_short = Forgetful(saver.writes[:-1])
    result = await run(graph, cut_short, Command(update={"log": ["u"]}))
    assert outline(result) == ({"log": ["a", "u"]}, [], True)
    assert (await run(graph, cut_short, None)).values == {"log": ["a", "u", "b", "c"]}


async def test_an_answer_at_a_subgraphs_latest_checkpoint_does_not_start_it_over():
    inner = hosted_graphs.chain(hosted_graphs.step("work"), hosted_graphs.asking("last"))
    graph, saver = await serve_graph("graph", hosted_graphs.chain(("inner", inner))), Forgetful()
    await run(graph, saver, EMPTY)
    paused = (await graph.state(place(saver), subgraphs=True)).tasks[0].state.config["configurable"]
    address = {key: paused[key] for key in ("checkpoint_ns", "checkpoint_id")}
    result = await crashing_everywhere(graph, saver, Command(resume="yes"), address)
    assert result.values == {"log": ["work", "last yes"]}
    assert len({record.ns for write in saver.writes for record in write}) == 2


async def test_an_answer_outlasts_a_drain_that_came_before_its_node_ran():
    graph, saver = await serve_graph("graph", hosted_graphs.nested_question), Forgetful()
    command, control = answering(await run(graph, saver, EMPTY), "yes"), RunControl()
    control.request_drain("deploy")
    with pytest.raises(GraphDrained, match="deploy"):
        await run(graph, saver, command, control=control)
    assert (await graph.state(place(saver), subgraphs=True)).interrupts == ()
    assert (await crashing_everywhere(graph, saver, None)).values == {"log": ["first yes", "work"]}


def test_a_killed_server_repeats_only_the_node_that_was_running(own_server, gates):
    server = own_server()
    run = server.run("nested_questions", EMPTY, config={"configurable": {"gates": gates.port}})
    gates.shut("work")
    body = {"resume": "go", "update": {"log": ["u"]}, "durability": "sync"}
    run = server.post(f"/threads/{run['thread_id']}/resume", body)
    gates.wait_for("work")
    server.kill()
    gates.open("work")
    run = server.start().wait(run)
    assert (run["attempt"], run["interrupts"][0]["value"]) == (2, "read?")
    assert gates.visits == {"first": 1, "work": 2}
    server.resume(run, resume=1)
    log = server.resume(run, resume=2)["output"]["log"]
    assert log == ["u", "first go", "work", "read 1", "delete 2"]


def test_a_server_stops_under_a_sync_node_that_never_returns(own_server, gates):
    server = own_server(grace_seconds=0.1)
    gates.shut("b")
    run = server.submit("steps", EMPTY, config={"configurable": {"gates": gates.port}})
    gates.wait_for("b")
    assert server.stop() == 0
    gates.open("b")
    assert server.start().wait(run)["output"] == {"log": ["a", "b", "c"]}
    assert gates.visits["a"] == 1
