"""Prints the OpenAPI document, which is checked in under `openapi/`."""

import json

from stepwire_server.app import create_app


def spec_text() -> str:
    return json.dumps(create_app().openapi(), indent=2) + "\n"


if __name__ == "__main__":
    print(spec_text(), end="")
