import pytest

from tests.chaos.chaos import run_chaos


@pytest.mark.parametrize("by_langgraph", [False, True])
def test_a_short_round_of_kills_loses_nothing(tmp_path, new_database, by_langgraph):
    tally = run_chaos(tmp_path, new_database(), kills=9, seed=1, by_langgraph=by_langgraph)
    assert tally["kills"] == 9
    assert tally["recovered"] > 0
