"""Libraries' values through a real server: stored whole, and shown as JSON on both APIs."""

import json
import re
from pathlib import Path
from uuid import uuid4

import pytest

pytest.importorskip("pandas")
pytest.importorskip("langgraph")
pytest.importorskip("openai")

import numpy as np
import pandas as pd

from stepwire_server.json_text import dumps
from tests.engine.sample_values import SAMPLES
from tests.support.server import Server

GRAPHS = ["native", "hosted"]
FORMS = {
    "text": "Hi",
    "not_given": None,
    "array": [[1, 3], [None, 4]],
    "frame": {
        "columns": ["n", "day"],
        "index": ["a", "b"],
        "data": [[1, "2020-01-02T00:00:00"], [None, None]],
    },
    "series": {"name": "n", "index": [0], "data": [1]},
    "moment": "2020-01-02T00:00:00+01:00",
    "address": "10.0.0.1",
    "login": {"password": "**********"},
    "error": {"type": "KeyError", "message": "'key'"},
    "money": 2.5,
}
TYPES = """TextAccessor AIMessage Document CompletionUsage NotGiven ndarray DataFrame Series
datetime IPv4Address Login KeyError Money"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("values"), Path(__file__).with_name("value_graphs.py")
    config = folder / "stepwire.json"
    config.write_text(json.dumps({"graphs": {name: f"{source}:{name}" for name in GRAPHS}}))
    with Server(folder, f"sqlite:///{folder}/stepwire.db", config=config) as running:
        yield running


def assert_shown(values):
    value = values["value"]
    assert {key: value[key] for key in FORMS} == FORMS
    assert (value["message"]["foo"], value["document"]["metadata"]) == (1, {"score": 0.5})
    assert value["usage"]["total_tokens"] == 2


@pytest.mark.parametrize("graph", GRAPHS)
def test_the_native_api(server, graph):
    paused = server.run(graph, {})
    assert paused["interrupts"][0]["value"] == FORMS["array"]
    output = server.resume(paused, resume="go")["output"]
    assert_shown(output)
    assert output["types"] == TYPES.split()


@pytest.mark.parametrize("graph", GRAPHS)
def test_the_langgraph_api(server, graph):
    thread = f"/langgraph/threads/{uuid4()}"
    body = {"assistant_id": graph, "input": {}, "if_not_exists": "create"}
    assert_shown(server.post(f"{thread}/runs/wait", body))
    assert_shown(server.get(f"{thread}/state")["values"])
    assert_shown(server.post(f"{thread}/history", {})[0]["values"])


@pytest.mark.parametrize("value", SAMPLES, ids=lambda value: type(value).__name__)
def test_what_can_be_stored_has_a_form_of_its_own(value):
    assert not re.search(rb'"<[A-Za-z]+>"', dumps(value))


@pytest.mark.parametrize(
    ("value", "form"),
    [
        (np.array(["2020-01-02", "NaT"], "M8[s]"), ["2020-01-02T00:00:00", None]),
        (np.array([90, "NaT"], "m8[m]"), [5400, None]),
        (np.arange(2, dtype=">i4"), [0, 1]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.longdouble(1.5), 1.5),
        ({np.int64(1): pd.Timedelta(2, "s")}, {"1": 2}),
    ],
)
def test_the_forms_that_the_json_library_lacks(value, form):
    assert json.loads(dumps(value)) == form
