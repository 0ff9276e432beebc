"""What the service needs of the engine beyond its public API."""

from stepwire.answers import maps_ids, match_answers
from stepwire.cache import CACHE_SCOPE, HAS_SCOPES
from stepwire.checkpoints.format import BORROWED, Link, decode_link, encode_link
from stepwire.checkpoints.reader import StoredCheckpoint, ThreadReader
from stepwire.constants import SENDS
from stepwire.scheduling import BLOCKING, AsyncioScheduler, run_without_loop
from stepwire.sized_cache import SizedCache
from stepwire.tracebacks import blame, is_refusal

__all__ = [
    "BLOCKING",
    "BORROWED",
    "CACHE_SCOPE",
    "HAS_SCOPES",
    "SENDS",
    "AsyncioScheduler",
    "Link",
    "SizedCache",
    "StoredCheckpoint",
    "ThreadReader",
    "blame",
    "decode_link",
    "encode_link",
    "is_refusal",
    "maps_ids",
    "match_answers",
    "run_without_loop",
]
