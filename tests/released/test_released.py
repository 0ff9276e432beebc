"""Today's code on the databases that releases wrote.

It is seen from outside only, so that these tests hold however it is arranged within.
"""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import pytest

from tests.released.harness import (
    CREDENTIALS,
    SETS,
    Postgresql,
    ProjectServer,
    Sqlite,
    load_answers,
    output_of,
    use_library,
)


class Ending(NamedTuple):
    """How a scene's thread is finished, on either engine."""

    resumes: Sequence[dict[str, Any]]
    """Empty where the server goes on by itself."""
    executes: list[str]
    """Every node and `@task` that runs on the way. One that had finished is not among them."""
    log: list[str]
    options: dict[str, Any] | None = None
    """Those with which the node `report` last ran."""


GO_ON, YES = {}, {"resume": "yes"}
ABC = ["a", "b", "c"]
WORK = ["work0", "work1", "work2"]
MERGED = ["plan", "side", *(f"{name} for Tromsø" for name in WORK), "merge"]
ANSWERED = ["enter", "Tromsø", "Ada", "yes", "leave"]
OPTIONS = {
    "plan": "gold",
    "tagged": True,
    "team": "sales",
    "recursion_limit": 40,
    "max_concurrency": 3,
    "context": {"locale": "nb"},
    "caller": ["jwt:bob", ["buyer"]],
}
ENDINGS = {
    "values": Ending([YES], ["compare"], ["unchanged"]),
    "subgraph": Ending([YES], ["ask", "leave"], ANSWERED),
    "breakpoint": Ending([GO_ON], ["b", "c"], ABC),
    "sends": Ending([GO_ON], [*WORK, "merge"], MERGED),
    "forked": Ending([GO_ON], ["b", "c"], ["a", "edit", "b", "c"]),
    "forked-in-subgraph": Ending([{"resume": "Ada"}, YES], ["ask", "ask", "leave"], ANSWERED),
    "failed": Ending([{"config": {"configurable": {}}}], ["b", "c"], ABC),
    "drained": Ending([GO_ON], ["c"], ABC),
    "cancelled": Ending([GO_ON], ["b", "c"], ABC),
    "queued": Ending(
        [YES],
        ["ask", "report", "report", "greet", "report"],
        ["greet", "yes", "report", "command", "report", "input", "greet", "report"],
        OPTIONS,
    ),
    "options": Ending([GO_ON], ["report"], ["greet", "report"], OPTIONS),
    "crashed": Ending([], ["work1", "merge"], MERGED),
    "crashed-twice": Ending([], ["b", "c"], ABC),
    "suspended": Ending([], ["c"], ABC),
}


@pytest.fixture(params=sorted(SETS.iterdir()), ids=lambda folder: folder.name)
def release(request):
    """The folder of a release's set."""
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def empty_database(request, tmp_path_factory):
    if request.param == "postgres":
        return lambda: Postgresql(request.getfixturevalue("postgres"))
    return lambda: Sqlite(tmp_path_factory.mktemp("sqlite"))


@pytest.fixture
def database(empty_database, release):
    copy = empty_database()
    copy.restore(release)
    return copy


@pytest.fixture
def answers(release, database):
    return load_answers(release, database)


@pytest.fixture
def serve(tmp_path, database, answers, gates):
    """Makes a server on the copy. The runs that it picks up wait at their gates."""
    pytest.importorskip("langgraph")
    gates.shut(*answers["held"])
    return lambda **settings: ProjectServer(tmp_path, database, gates, **settings)


@pytest.mark.parametrize(
    ("empty_database", "settings"),
    [("sqlite", {}), ("postgres", {}), ("postgres", {"cluster": True, "takeover_seconds": 2})],
    ids=["sqlite", "postgres", "cluster"],
    indirect=["empty_database"],
)
def test_all_reads_as_it_did_and_every_thread_goes_on(serve, settings, answers, gates):
    owners = ("alice", "bob")
    with serve(**CREDENTIALS, **settings) as server:
        for gate in answers["held"]:
            gates.wait_for(gate)
        for owner in owners:
            check_reads(server, owner, answers)
        for gate in answers["held"]:
            gates.open(gate)
        due = sum((finish_threads(server, owner) for owner in owners), Counter())
    assert gates.visits == due


def test_what_was_made_without_credentials_reads_and_goes_on(serve, answers, gates):
    with serve() as server:
        for gate in answers["held"]:
            gates.wait_for(gate)
        check_reads(server, "anyone", answers)
        due = finish_threads(server, "anyone")
    assert gates.visits == due + Counter(answers["held"])


def test_a_thread_of_the_saver_alone_reads_and_goes_on(database, answers):
    stored = answers["library"]["history"]
    resumed = use_library(database, "yes")
    latest, asked, *earlier = resumed["history"]
    assert resumed["ran"] == ["confirm"]
    assert latest["values"] == stored[0]["values"] | {"receipt": "yes, to Tromsø"}
    assert asked["config"] == stored[0]["config"]
    assert without_additions(earlier, stored[1:]) == stored[1:]


def test_a_migrated_database_has_the_schema_of_a_new_one(database, empty_database):
    new = empty_database()
    for url in (database.url, new.url):
        output_of(sys.executable, "-m", "stepwire_server", "migrate", "--database-url", url)
    assert "stepwire_threads" in new.schema()
    assert database.schema() == new.schema()


def check_reads(server, owner, answers):
    server.act_as(owner)
    for read in answers["reads"][owner]:
        request, released = read["request"], read["answer"]
        if "hosted-forked-in-subgraph" in request["path"]:
            released = without_false_parents(released)
        assert without_additions(server.answer(**request), released) == released, request


def without_false_parents(released):
    """After a fork inside a subgraph, LangGraph lists the fork's origin among the graphs above."""
    if isinstance(released, list):
        return list(map(without_false_parents, released))
    if not isinstance(released, dict):
        return released
    fixed = {key: without_false_parents(value) for key, value in released.items()}
    ns = fixed.get(
        "checkpoint_ns", fixed.get("ns", (fixed.get("checkpoint") or {}).get("checkpoint_ns"))
    )
    if isinstance(ns, str) and (metadata := fixed.get("metadata")) and "parents" in metadata:
        metadata["parents"] = {"": metadata["parents"][""]} if ns else {}
    if isinstance(ns, str) and (levels := fixed.pop("checkpoint_map", None)) and ns:
        fixed["checkpoint_map"] = {name: levels[name] for name in ("", ns)}
    return fixed


def without_additions(answer, released):
    """The answer less the fields that the release lacked, since a later version may add any."""
    if isinstance(answer, dict) and isinstance(released, dict):
        shared = answer.keys() & released.keys()
        return {key: without_additions(answer[key], released[key]) for key in shared}
    if isinstance(answer, list) and isinstance(released, list):
        return [*map(without_additions, answer, released), *answer[len(released) :]]
    # A value that the release showed as `<ClassName>` may have gained a JSON form.
    return released if isinstance(released, str) and re.fullmatch(r"<\w+>", released) else answer


def finish_threads(server, owner):
    """Take each of the owner's threads to its end. Returns the visits that this should take."""
    server.act_as(owner)
    due = Counter()
    for thread in server.get("/threads", limit=1000)["threads"]:
        name = thread["thread_id"]
        scene = name.partition("-")[2]
        if scene == "chat":
            executes = chat_on(server, thread)
        else:
            executes = finish(server, thread, ENDINGS[scene])
        due.update(f"{name}/{node}" for node in executes)
        assert server.get(f"/threads/{name}")["status"] == "idle", name
    return due


def finish(server, thread, ending):
    name = thread["thread_id"]
    for body in ending.resumes:
        server.resume(thread, **body)
    runs = map(server.wait, server.get("/runs", thread_id=name)["runs"])
    last = max(runs, key=lambda run: datetime.fromisoformat(run["ended_at"]))
    assert (last["status"], last["output"]["log"]) == ("success", ending.log), name
    assert last["output"].get("options") == ending.options, name
    assert server.get(f"/threads/{name}/state")["values"] == last["output"], name
    return ending.executes


def chat_on(server, thread):
    """The reply names the class of each message that its node was given."""
    name = thread["thread_id"]
    before = server.get(f"/threads/{name}/state")["values"]["messages"]
    run = server.run(thread["graph"], {"messages": [["user", "Still there?"]]}, thread_id=name)
    *kept, question, reply = run["output"]["messages"]
    kinds = ["Human", "System", "AI", "Tool", *["AI", "Human"] * 4]
    assert (kept, question["content"]) == (before, "Still there?"), name
    assert reply["content"] == "LARGE after " + ",".join(f"{kind}Message" for kind in kinds), name
    return ["reply"]
