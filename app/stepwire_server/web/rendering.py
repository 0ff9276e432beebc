"""JSON answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fastapi import Response

from stepwire_server.json_text import dumps


def json_response(
    body: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(dumps(body), status, headers, "application/json")
