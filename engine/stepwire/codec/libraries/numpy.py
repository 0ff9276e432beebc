"""numpy's arrays, scalars and dtypes.

An array is stored as its dtype, its shape and its bytes in C order. Where those bytes would be
pointers, it is stored by its items instead. No array is made larger than its stored content.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from stepwire.codec.libraries.common import register, register_constant
from stepwire.codec.shapes import checked


def _split_array(array: Any) -> list[Any]:
    flat = np.asarray(array).reshape(-1)
    if not flat.dtype.hasobject:
        content = flat.tobytes()
    elif flat.dtype.names:
        content = tuple(flat[name] for name in flat.dtype.names)
    else:
        content = flat.tolist()
    return [array.dtype, list(array.shape), content]


def _build_array(parts: list[Any]) -> Any:
    dtype, shape, content = parts
    if not checked(dtype, np.dtype).hasobject:
        flat = np.frombuffer(checked(content, bytes), dtype).copy()
    elif dtype.names:
        flat = _from_fields(
            dtype, [checked(field, np.ndarray) for field in checked(content, tuple)]
        )
    elif dtype.subdtype is None:
        flat = np.fromiter(checked(content, list), object).astype(dtype)
    else:
        raise ValueError("no array has a subarray's dtype")
    return flat.reshape(checked(shape, list))


def _from_fields(dtype: Any, fields: list[Any]) -> Any:
    # Padding may add to a record's size, but not many times over.
    if len(fields[0]) * dtype.itemsize > 16 * sum(field.nbytes for field in fields):
        raise ValueError("the fields don't fill their records")
    records = np.empty(len(fields[0]), dtype)
    for name, field in zip(dtype.names, fields, strict=True):
        records[name] = field
    return records


def _split_dtype(dtype: Any) -> Any:
    if dtype.subdtype:
        return dtype_to_descr(dtype.base), dtype.shape
    return dtype_to_descr(dtype)


def _to_json(value: Any) -> Any:
    """An array as nested lists, or a scalar as Python's own."""
    if value.dtype.kind == "M":
        texts = np.datetime_as_string(value)
        return np.where(np.isnat(value), None, texts).tolist()
    if value.dtype.kind == "m":
        is_calendar = np.datetime_data(value.dtype)[0] in ("Y", "M")  # These have no fixed length.
        return (value.astype(str) if is_calendar else value / np.timedelta64(1, "s")).tolist()
    if value.dtype.char in "gG":  # Python has no number so long.
        return value.astype(float if value.dtype.kind == "f" else complex).tolist()
    return value.tolist()


def _register_array(cls: type) -> None:
    register(cls, _split_array, lambda parts: _build_array(parts).view(cls), _to_json, _copy)


def _copy(array: Any) -> Any:
    return array.copy(order="K")


def _build_scalar(cls: type, parts: list[Any]) -> Any:
    scalar = checked(_build_array(parts)[()], np.generic)
    # Two classes may share a dtype, as `longlong` and `int64` do.
    return cls(scalar) if issubclass(cls, np.integer) and type(scalar) is not cls else scalar


def _split_masked(array: Any) -> list[Any]:
    return [array.data, array.mask, array.fill_value]


def _build_masked(parts: list[Any]) -> Any:
    data, mask, fill_value = (checked(part, np.ndarray, np.generic) for part in parts)
    return np.ma.MaskedArray(data, mask, fill_value=fill_value)


def _register_all() -> None:
    dtypes = [np.dtype(code) for code in np.typecodes["All"]]
    for cls in set(map(type, dtypes)):
        register(cls, _split_dtype, descr_to_dtype)
    for cls in {dtype.type for dtype in dtypes} - {np.object_, np.str_, np.bytes_} | {np.record}:
        register(cls, _split_array, partial(_build_scalar, cls), _to_json)
    # An array would strip the zeros from the end of these.
    register(np.str_, str.__str__, lambda text: np.str_(checked(text, str)))
    register(np.bytes_, bytes, lambda data: np.bytes_(checked(data, bytes)), bytes)
    for cls in (np.ndarray, np.matrix, np.recarray):
        _register_array(cls)
    register(np.ma.MaskedArray, _split_masked, _build_masked, np.ma.MaskedArray.tolist, _copy)
    register_constant(np.ma.masked)
    if strings := getattr(getattr(np, "dtypes", None), "StringDType", None):  # Since numpy 2.
        register(strings, _string_options, lambda options: strings(**checked(options, dict)))


def _string_options(dtype: Any) -> dict[str, Any]:
    return {name: getattr(dtype, name) for name in ("na_object", "coerce") if hasattr(dtype, name)}


_register_all()
