"""Threads and runs, from their rows and to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from stepwire.codec import decode, encode
from stepwire_server.model import Run, Thread
from stepwire_server.storage.packing import pack, unpack
from stepwire_server.storage.tables import runs, threads

SELECT_THREADS = sa.select(threads)
SELECT_RUNS = sa.select(*(column for column in runs.c if column.name != "input"))
THREAD_COLUMNS = SELECT_THREADS.selected_columns.keys()
RUN_COLUMNS = SELECT_RUNS.selected_columns.keys()


def pack_input(input: Any) -> bytes:
    return pack(encode(input))


def unpack_input(data: bytes) -> Any:
    return decode(unpack(data))


def thread_from(row: Sequence[Any]) -> Thread:
    return Thread(**dict(zip(THREAD_COLUMNS, row, strict=True)))


def run_from(row: Sequence[Any]) -> Run:
    return Run(**dict(zip(RUN_COLUMNS, row, strict=True)))
