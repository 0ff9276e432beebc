import json
import re
from pathlib import Path

CONFIG = Path(__file__).with_name("stepwire.json")
HOSTILE = "Zoë\nERROR forged\r\x1b[2J\x9b\u2028\u202e %s"


def test_json_lines_name_their_run(start_server):
    server = start_server(config=CONFIG, log_format="json", log_level="debug")
    run = server.run("failing", {"text": HOSTILE}, thread_id="t1")
    server.stop()
    entries = list(map(json.loads, server.log.splitlines()))
    said, failed, ended = (entry for entry in entries if "run_id" in entry)
    ids = {"run_id": run["run_id"], "thread_id": "t1", "graph": "failing", "attempt": 1}
    assert all(ids.items() <= entry.items() for entry in (said, failed, ended))
    assert (said["level"], said["logger"]) == ("info", "my_project")
    assert said["message"] == f"Got {HOSTILE}"
    assert f"ValueError: {HOSTILE}" in failed["exception"]
    assert ended["message"] == "The run has ended: error."


def test_text_can_not_forge_a_line_or_steer_a_terminal(start_server):
    server = start_server(config=CONFIG)
    run = server.run("failing", {"text": HOSTILE}, thread_id="t\x85\u2029")
    server.stop()
    escaped = r"Got Zoë\nERROR forged\r\x1b[2J\x9b\u2028\u202e %s"
    assert rf"INFO {escaped} [run_id={run['run_id']} thread_id=t\x85\u2029" in server.log
    assert "in log_and_fail\n" in server.log
    for line in server.log.splitlines():
        assert line.isprintable()
        assert re.match(r"\d{4}-\d\d-\d\d |    ", line)
