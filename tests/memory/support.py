"""A project with a given `store` and `checkpointer`, and short ways to use its store."""

import json
import shutil
from pathlib import Path

from tests.support.server import Server

GRAPHS = [
    *(f"{engine}_{kind}" for engine in ("native", "hosted") for kind in ("blocking", "awaiting")),
    *("native_nested", "hosted_nested", "hosted_deltas"),
]
INDEX = {"embed": "./graphs.py:embed", "dims": 3, "fields": ["text"]}
MOMENT = 0.001
"""In minutes."""
OFTEN = {"sweep_interval_minutes": MOMENT}


class MemoryServer(Server):
    def configure(self, **keys):
        shutil.copy(Path(__file__).with_name("graphs.py"), self.folder)
        graphs = {name: f"./graphs.py:{name}" for name in GRAPHS}
        (self.folder / "stepwire.json").write_text(json.dumps({"graphs": graphs, **keys}))
        return self

    def put(self, namespace, key, value, **fields):
        value = {"text": value} if isinstance(value, str) else value
        item = {"namespace": [namespace], "key": key, "value": value, **fields}
        return self.http.put("/store/items", json=item)

    def search(self, namespace, query=None, **fields):
        body = {"namespace_prefix": [namespace], "query": query, **fields}
        return self.post("/store/search", body)["items"]

    def ranked(self, namespace, query=None, **fields):
        found = self.search(namespace, query, **fields)
        return [(it["key"], it["score"] and round(it["score"], 2)) for it in found]

    def in_node(self, graph, method, *arguments, **options):
        return self.run(graph, {"method": method, "arguments": arguments, "options": options})
