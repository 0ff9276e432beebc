"""Every route that the application has, and a request for each that is about a given run."""

import re
from typing import NamedTuple

from fastapi.routing import iter_route_contexts
from starlette.routing import Mount

from stepwire_server import Settings, create_app

PRIVATE = "what only the owner may read"
ITEM = {"namespace": ["notes"], "key": "note"}
HEARTBEAT = b": heartbeat"


class Route(NamedTuple):
    method: str
    path: str

    def __str__(self):
        return f"{self.method} {self.path}"


class Answer(NamedTuple):
    status: int
    headers: str
    text: str


def routes_of(app, prefix=""):
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, Mount):
            yield from routes_of(route.app, prefix + route.path)
        else:
            yield from (Route(method, prefix + route.path_format) for method in route.methods)


ROUTES = sorted(set(routes_of(create_app(Settings()))))


def body_for(route, run):
    """A new route gets an empty one. If it needs more, the walk fails until it is added here."""
    start = {"assistant_id": run["graph"], "input": {"text": "next"}}
    answer = {"interrupt_id": run["interrupts"][0]["id"], "response": "yes"}
    channels = ["values", "updates", "checkpoints", "tasks", "lifecycle", "input", "custom"]
    bodies = {
        r"POST /runs": {"graph": run["graph"], "input": {"text": "next"}},
        r"POST .*/resume": {"resume": "yes"},
        r"POST .*/state": {"values": {"text": "edited"}, "as_node": "node"},
        r"POST /langgraph.*/runs(/stream|/wait)?": start,
        r"POST .*/commands": {"id": 1, "method": "input.respond", "params": answer},
        r"POST .*/stream/events": {"channels": channels},
        r"PATCH .*": {"metadata": {"changed": True}},
        r"(PUT|DELETE) .*/store/items": ITEM | {"value": {"text": "replaced"}},
    }
    found = (body for pattern, body in bodies.items() if re.fullmatch(pattern, str(route)))
    return None if route.method in ("GET", "HEAD") else next(found, {})


def call(http, route, run, headers):
    """The answer, with its headers. A stream that stays open is read until it has gone quiet."""
    names = {"thread": run["thread_id"], "run": run["run_id"], "name": run["graph"]}
    if "{path}" in route.path:
        names["path"] = re.search(r'src="console/(.+?)"', http.get("/").text)[1]
    path = re.sub(r"{(\w+?)(_id)?}", lambda match: names.get(match[1], "other"), route.path)
    params = {"namespace": "notes", "key": "note", "subgraphs": run["subgraphs"]}
    options = {"json": body_for(route, run), "params": params}
    headers = headers | {"last-event-id": "0"}
    with http.stream(route.method, path, headers=headers, **options) as response:
        body = b""
        for chunk in response.iter_bytes():
            if (body := body + chunk).count(HEARTBEAT) >= 2:
                break
    return Answer(response.status_code, str(response.headers.raw), body.decode())
