"""Arrow's tables and their columns, in Arrow's own stream format, which keeps every type whole."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from stepwire.codec.libraries.common import register
from stepwire.codec.shapes import checked

if int(pa.__version__.partition(".")[0]) < 15:
    raise ImportError("pyarrow 15 or later is needed, since earlier ones may unpickle a stream")


def _write(table: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def _read(data: bytes) -> Any:
    table = pa.ipc.open_stream(checked(data, bytes)).read_all()
    table.validate(full=True)  # Arrow follows a damaged offset out of its buffer otherwise.
    return table


register(pa.Table, _write, _read, pa.Table.to_pylist)
register(
    pa.ChunkedArray,
    lambda column: _write(pa.table([column], names=[""])),
    lambda data: _read(data).column(0),
    pa.ChunkedArray.to_pylist,
)
