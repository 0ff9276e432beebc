"""Routes that the clients can call and Stepwire lacks. Each answers 501, naming the feature."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NoReturn

from fastapi import APIRouter, Request

from stepwire_server.langgraph_api.bodies import unsupported

router = APIRouter()

_FEATURES = {
    "creating, changing or deleting assistants. There is one for each graph": (
        "POST /assistants",
        "PATCH /assistants/{name}",
        "DELETE /assistants/{name}",
    ),
    "versions of assistants": (
        "POST /assistants/{name}/versions",
        "POST /assistants/{name}/latest",
    ),
    "counting. A search gives the count in its x-pagination-total header": (
        "POST /assistants/count",
        "POST /threads/count",
    ),
    "listing subgraphs. An assistant's graph shows them with xray": (
        "GET /assistants/{name}/subgraphs",
        "GET /assistants/{name}/subgraphs/{ns}",
    ),
    "pruning threads": ("POST /threads/prune",),
    "copying threads": ("POST /threads/{thread}/copy",),
    "reading a state by a bare checkpoint id. Pass a checkpoint object": (
        "GET /threads/{thread}/state/{checkpoint}",
    ),
    "patching a checkpoint's metadata": ("PATCH /threads/{thread}/state",),
    "batches of runs": ("POST /runs/batch",),
    "cancelling many runs at once": ("POST /runs/cancel",),
    "deleting a run. Delete its thread": ("DELETE /threads/{thread}/runs/{run}",),
    "crons": (
        "POST /runs/crons",
        "POST /threads/{thread}/runs/crons",
        "PATCH /runs/crons/{cron}",
        "DELETE /runs/crons/{cron}",
        "POST /runs/crons/search",
        "POST /runs/crons/count",
    ),
    "generative UI": ("POST /ui/{name}",),
    # The server takes no upgrades, so the request for one arrives as it is.
    "the WebSocket transport. Use SSE": ("GET /threads/{thread}/stream/events",),
}


def _refusing(feature: str) -> Callable[[Request], Awaitable[NoReturn]]:
    async def refuse(_: Request) -> NoReturn:
        raise unsupported(feature)

    return refuse


for _feature, _routes in _FEATURES.items():
    for _method, _path in map(str.split, _routes):
        router.add_route(_path, _refusing(_feature), [_method])
