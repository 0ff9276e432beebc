import json
from pathlib import Path

GRAPHS = """blocking counter poison steps stubborn sync_wait pid late_poison blocking_invoke
store_writes children spinning swelling leaking talking littering swelling_factory forking_writer
enum_names"""


def write_config(folder, source="graphs.py", names=GRAPHS):
    here, path = Path(__file__).parent, folder / f"{Path(source).stem}.json"
    graphs = {name: f"{here / source}:{name}" for name in names.split()}
    path.write_text(json.dumps({"dependencies": [str(here.parents[1])], "graphs": graphs}))
    return path


def executor_pid(server):
    """Of the executor that takes a new run."""
    return server.run("pid", {})["output"]["value"]


def restarts(server, run):
    return [frame.data["reason"] for frame in server.follow(run) if frame.event == "restart"]
