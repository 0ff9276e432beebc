"""Makes metadata searchable without the database having to understand it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any


def label_digests(metadata: Mapping[str, Any]) -> set[int]:
    """A 64-bit digest of each key with its value."""
    texts = (json.dumps(item, sort_keys=True).encode() for item in metadata.items())
    return {int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True) for text in texts}
