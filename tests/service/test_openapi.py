"""The checked-in spec is current, and the server keeps to it."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema_rs

from stepwire_server.openapi import spec_text

SPEC = Path(__file__).parents[2] / "openapi" / "stepwire.json"


def validator(name):
    components = json.loads(SPEC.read_text())["components"]
    return jsonschema_rs.Draft202012Validator(
        {"$ref": f"#/components/schemas/{name}", "components": components}
    )


def test_the_spec_is_current():
    assert SPEC.read_text() == spec_text(), "Run `make openapi`."


def test_its_examples_fit_their_schemas():
    schemas = json.loads(SPEC.read_text())["components"]["schemas"]
    examples = [
        (name, item) for name, schema in schemas.items() for item in schema.get("examples", ())
    ]
    assert len(examples) > 8
    for name, example in examples:
        validator(name).validate(example)


def test_frames_fit_their_schema(server):
    modes = ["values", "updates", "custom", "checkpoints", "tasks", "debug"]
    runs = [
        server.run(graph, {}, stream_mode=modes, subgraphs=True) for graph in ("nested", "failing")
    ]
    frames = [frame for run in runs for frame in server.follow(run)]
    assert {frame.event for frame in frames} == {*modes, "end"}
    for frame in frames:
        validator("Frame").validate(frame._asdict() | {"id": str(frame.id)})


def test_schemathesis_finds_no_500_and_no_answer_off_its_schema(server, tmp_path):
    runs = [server.run(graph, {}) for graph in ("nested", "failing", "odd", "two_questions")]
    known = {
        "graph": ["echo", "approval", "failing"],
        "run": [run["run_id"] for run in runs],
        "thread": [run["thread_id"] for run in runs],
    }
    dictionaries = "".join(
        f"{name} = {{ values = {json.dumps(values)} }}\n" for name, values in known.items()
    )
    (tmp_path / "schemathesis.toml").write_text(
        f"[dictionaries]\n{dictionaries}[parameters]\n"
        '"query.wait" = 0\n'
        '"body.graph" = { dictionary = "graph", probability = 0.9 }\n'
        '"path.name" = { dictionary = "graph", probability = 0.5 }\n'
        '"path.run_id" = { dictionary = "run", probability = 0.8 }\n'
        '"path.thread_id" = { dictionary = "thread", probability = 0.8 }\n'
    )
    kinds = ("status_code", "content_type", "response_schema")
    checks = ",".join(["not_a_server_error", *(f"{kind}_conformance" for kind in kinds)])
    command = [Path(sys.executable).with_name("schemathesis"), "run", SPEC, "--url", server.url]
    options = [
        "--checks",
        checks,
        "--seed",
        "1",
        "--max-examples",
        "20",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    # Deleting would take away the threads that the other operations are tried on.
    for selection in ("--exclude-method", "--include-method"):
        done = subprocess.run(
            [*command, *options, selection, "DELETE"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
