"""JSON schemas of a graph's input, output and context. Loaded only when one is asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from stepwire.annotations import field_types, required_keys
from stepwire.channels import Channel
from stepwire.errors import InvalidGraphError


def schema_of_type(annotation: Any) -> dict[str, Any]:
    try:
        return TypeAdapter(annotation).json_schema()
    except (PydanticUserError, NameError):
        # Such as a field of an opaque class, or `typing.TypedDict` before Python 3.12.
        with suppress(InvalidGraphError):  # Its annotations name something undefined.
            if types := field_types(annotation):
                return _object(annotation.__name__, types, required_keys(annotation))
        return {}


def schema_of_channels(
    channels: Mapping[str, Channel], keys: str | Sequence[str], title: str
) -> dict[str, Any]:
    if isinstance(keys, str):
        return schema_of_type(channels[keys].ValueType) | {"title": title}
    schema = _object(title, {key: channels[key].ValueType for key in keys}, ())
    for optional in schema["properties"].values():
        optional["default"] = None
    return schema


def _object(title: str, types: Mapping[str, Any], required: Sequence[str]) -> dict[str, Any]:
    properties, definitions = {}, {}
    for key, annotation in types.items():
        schema = schema_of_type(annotation)
        definitions.update(schema.pop("$defs", {}))
        properties[key] = {**schema, "title": key.replace("_", " ").title()}
    whole: dict[str, Any] = {"properties": properties, "title": title, "type": "object"}
    return (
        whole
        | ({"required": list(required)} if required else {})
        | ({"$defs": definitions} if definitions else {})
    )
