"""The order in which a dead process's runs may start."""

import asyncio
from types import SimpleNamespace

import pytest

from stepwire_server.dispatch import crash_loops as module
from stepwire_server.dispatch.crash_loops import CrashLoopGuard


def crashed(name, times, cancel=None):
    return SimpleNamespace(id=name, status="running", crashes=times - 1, cancel=cancel)


@pytest.fixture
def suspects():
    return CrashLoopGuard(max_crashes=3)


async def admitted(*waits):
    for _ in range(3):
        await asyncio.sleep(0)
    return [wait.done() for wait in waits]


async def test_a_run_on_its_last_chance_goes_alone(suspects):
    runs = crashed("a", 1), crashed("b", 2), crashed("c", 2)
    waits = [asyncio.create_task(suspects.admit(run)) for run in runs]
    assert await admitted(*waits) == [True, False, False]
    suspects.clear("a")
    waits.append(asyncio.create_task(suspects.admit(crashed("d", 1))))
    assert await admitted(*waits) == [True, True, False, False]
    suspects.clear("b")
    assert await admitted(*waits) == [True, True, True, False]
    suspects.clear("c")
    assert await asyncio.gather(*waits) == [True] * 4


async def test_nobody_waits_for_ever(suspects, monkeypatch):
    monkeypatch.setattr(module, "_PATIENCE_SECONDS", 0)
    assert await suspects.admit(crashed("slow", 2))
    assert not await suspects.admit(crashed("next", 2))
    assert await suspects.admit(crashed("next", 2, cancel="keep"))
    assert await suspects.admit(crashed("hopeless", 3))
    assert await suspects.admit(crashed("ordinary", 1))
