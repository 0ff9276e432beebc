"""The OpenAPI document."""

from __future__ import annotations

import json
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from stepwire_server.api.answers import UNREFERENCED


class DocumentedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        spec = super().openapi()
        _, found = models_json_schema(
            [(model, "serialization") for model in UNREFERENCED],
            ref_template="#/components/schemas/{model}",
        )
        schemas = found["$defs"] | spec["components"]["schemas"]
        spec["components"]["schemas"] = dict(sorted(schemas.items()))
        return spec


def spec_text(app: FastAPI) -> str:
    return json.dumps(app.openapi(), indent=2, ensure_ascii=False) + "\n"
