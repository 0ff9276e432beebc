import pytest

import stepwire
from benchmarks.engine.cases import CASES, Kit
from benchmarks.engine.operations import OPERATIONS
from benchmarks.engine.timing import Operation, Trial, best_times
from tests.engine.engines import langgraph


@pytest.mark.parametrize("name", CASES)
def test_each_case_gives_the_same_result_on_both_engines(name):
    kits = Kit(stepwire, is_async=False), Kit(stepwire, is_async=True), Kit(langgraph(), True)
    trials = [Trial(CASES[name], kit, saved=True) for kit in kits]
    _, (first, *others) = best_times(trials, rounds=0, sample=0)
    assert first
    assert others == [first, first]


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_gives_the_same_result_on_both_engines(name):
    trials = [Operation(OPERATIONS[name], engine) for engine in (stepwire, langgraph())]
    _, (ours, theirs) = best_times(trials, rounds=0, sample=0)
    assert ours
    assert ours == theirs
