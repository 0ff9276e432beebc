"""Says in the OpenAPI document how a caller proves who they are."""

from __future__ import annotations

from typing import Any

from stepwire_server.access.policy import PUBLIC_PATHS
from stepwire_server.api.spec import DocumentedApp

_ACCEPTED = "An API key or a JSON Web Token. A server that has no credentials set asks for none."
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": _ACCEPTED},
    "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key", "description": _ACCEPTED},
}


class SecuredApp(DocumentedApp):
    def openapi(self) -> dict[str, Any]:
        spec = super().openapi()
        spec["components"]["securitySchemes"] = _SCHEMES
        # The empty requirement is OpenAPI's way to say that none may be needed.
        spec["security"] = [*({name: []} for name in _SCHEMES), {}]
        for path in PUBLIC_PATHS.intersection(spec["paths"]):
            spec["paths"][path]["get"]["security"] = []
        return spec
