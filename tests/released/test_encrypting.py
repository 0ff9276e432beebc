"""`stepwire encrypt` on the databases that releases wrote."""

import pytest

from tests.encryption.support import NEW, OLD, Inspector, prefix_of, stepwire
from tests.released.harness import (
    CREDENTIALS,
    SETS,
    Postgresql,
    ProjectServer,
    Sqlite,
    load_answers,
)
from tests.released.test_released import check_reads, finish_threads


@pytest.mark.parametrize("release", sorted(SETS.iterdir()), ids=lambda folder: folder.name)
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_all_reads_and_goes_on_after_a_rotation(request, tmp_path, gates, release, kind):
    pytest.importorskip("langgraph")
    is_file = kind == "sqlite"
    database = Sqlite(tmp_path) if is_file else Postgresql(request.getfixturevalue("postgres"))
    database.restore(release)
    stored, answers = Inspector(request, database.url), load_answers(release, database)
    assert stored.files_with("Tromsø")
    for keys in ([OLD], [NEW, OLD]):
        done = stepwire("encrypt", url=database.url, key=",".join(keys))
        assert done.returncode == 0, done.stderr
        assert stored.files_with("Tromsø") == []
        assert stored.prefixes() == {prefix_of(keys[0])}

    gates.shut(*answers["held"])
    with ProjectServer(tmp_path, database, gates, encryption_key=NEW, **CREDENTIALS) as server:
        for gate in answers["held"]:
            gates.wait_for(gate)
        for owner in ("alice", "bob"):
            check_reads(server, owner, answers)
        for gate in answers["held"]:
            gates.open(gate)
        for owner in ("alice", "bob"):
            finish_threads(server, owner)
    assert stored.prefixes() == {prefix_of(NEW)}
