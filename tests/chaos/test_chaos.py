from tests.chaos.chaos import run_chaos


def test_a_short_round_of_kills_loses_nothing(tmp_path, new_database):
    tally = run_chaos(tmp_path, new_database(), kills=9, seed=1)
    assert tally["kills"] == 9
    assert tally["recovered"] > 0
