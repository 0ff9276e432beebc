import pytest

pytest.importorskip("langgraph.checkpoint.conformance")

from langgraph.checkpoint import conformance

from stepwire_server.graphs.hosted.checkpointer import Checkpointer
from stepwire_server.storage.sql_saver import SqlSaver


async def test_the_checkpointer_passes_langgraphs_conformance_suite(new_database):
    with SqlSaver(new_database()) as saver:

        @conformance.checkpointer_test(name="Stepwire")
        async def checkpointer():
            yield Checkpointer(saver)

        report = await conformance.validate(checkpointer)
    assert {
        name: result.failures for name, result in report.results.items() if result.failures
    } == {}
    assert report.passed_all_base()
