"""The OpenAPI document."""

from __future__ import annotations

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from stepwire_server.api.responses import WITH_EXAMPLES


class DocumentedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        spec = super().openapi()
        _, found = models_json_schema(
            [(model, "serialization") for model in WITH_EXAMPLES],
            ref_template="#/components/schemas/{model}",
        )
        schemas = spec["components"]["schemas"] | found["$defs"]
        spec["components"]["schemas"] = dict(sorted(schemas.items()))
        return spec
