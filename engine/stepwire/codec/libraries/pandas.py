"""pandas' frames, series, indexes, arrays, dtypes and scalars, through its public API.

Each is stored as simpler ones, down to numpy's arrays: a frame as its two indexes and an array
for each column, a `Categorical` as its codes and its dtype, and so on. Every constructor is given
the dtype, since pandas would otherwise infer another from an array of objects.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta, tzinfo
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import pandas as pd
from dateutil.relativedelta import weekday
from pandas.api.extensions import ExtensionArray, ExtensionDtype
from pandas.api.types import pandas_dtype

from stepwire.codec.libraries.common import register, register_constant
from stepwire.codec.shapes import checked

_copy = methodcaller("copy")
_to_list = methodcaller("tolist")


def _values(holder: Any) -> Any:
    """The array inside a series or an index."""
    return holder.array if isinstance(holder.dtype, ExtensionDtype) else holder.to_numpy()


def _array(item: Any) -> Any:
    if checked(item, np.ndarray, ExtensionArray).ndim != 1:
        raise ValueError("expected an array of one dimension")
    return item


def _series(values: Any) -> Any:
    return pd.Series(_array(values), dtype=values.dtype, copy=False)


def _index(values: Any, name: Any = None) -> Any:
    return pd.Index(_array(values), dtype=values.dtype, name=name)


def _offset(freq: Any) -> Any:
    return checked(freq, pd.offsets.BaseOffset, type(None))


def _register(
    cls: type,
    split: Callable[[Any], Any],
    build: Callable[..., Any],
    *options: Callable[[Any], Any],
) -> None:
    """Register a class that is stored as the arguments of `build`."""
    register(
        cls, lambda value: list(split(value)), lambda parts: build(*checked(parts, list)), *options
    )


def _split_frame(frame: Any) -> tuple[Any, ...]:
    return [_values(column) for _, column in frame.items()], frame.columns, frame.index, frame.attrs


def _build_frame(arrays: list[Any], columns: Any, index: Any, attrs: dict[Any, Any]) -> Any:
    if any(len(_array(array)) != len(index) for array in checked(arrays, list)):
        raise ValueError("a column is not as long as the index")
    frame = pd.DataFrame(dict(enumerate(map(_series, arrays))), pd.RangeIndex(len(index)))
    frame.columns, frame.index = checked(columns, pd.Index), checked(index, pd.Index)
    frame.attrs = checked(attrs, dict)
    return frame


def _frame_to_json(frame: Any) -> dict[str, Any]:
    columns = [column.tolist() for _, column in frame.items()]
    rows = list(zip(*columns, strict=True)) if columns else [()] * len(frame)
    return {"columns": frame.columns, "index": frame.index, "data": rows}


def _build_series(values: Any, index: Any, name: Any, attrs: dict[Any, Any]) -> Any:
    series = _series(values)
    series.index, series.name, series.attrs = checked(index, pd.Index), name, checked(attrs, dict)
    return series


def _register_tables() -> None:
    _register(pd.DataFrame, _split_frame, _build_frame, _frame_to_json, _copy)
    _register(
        pd.Series,
        lambda series: (_values(series), series.index, series.name, series.attrs),
        _build_series,
        lambda series: {"name": series.name, "index": series.index, "data": series.tolist()},
        _copy,
    )


def _build_timed_index(cls: Any, values: Any, name: Any, freq: Any) -> Any:
    return cls(_array(values), name=name, freq=_offset(freq))


def _build_multi_index(levels: list[Any], codes: list[Any], names: list[Any]) -> Any:
    return pd.MultiIndex(
        list(map(_index, levels)), list(map(_array, codes)), names=checked(names, list)
    )


def _register_indexes() -> None:
    for cls in (pd.Index, pd.CategoricalIndex, pd.IntervalIndex, pd.PeriodIndex):
        _register(cls, lambda index: (_values(index), index.name), _index, _to_list)
    for cls in (pd.DatetimeIndex, pd.TimedeltaIndex):
        build = partial(_build_timed_index, cls)
        _register(cls, lambda index: (_values(index), index.name, index.freq), build, _to_list)
    _register(
        pd.RangeIndex,
        lambda index: (range(index.start, index.stop, index.step), index.name),
        pd.RangeIndex.from_range,
        _to_list,
    )
    _register(
        pd.MultiIndex,
        lambda index: (list(map(_values, index.levels)), list(index.codes), list(index.names)),
        _build_multi_index,
        _to_list,
    )


def _in_zone(utc: Any, zone: tzinfo | None) -> Any:
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(checked(zone, tzinfo))


def _split_masked(array: Any) -> tuple[Any, Any]:
    dtype = array.dtype.numpy_dtype
    return array.to_numpy(dtype, na_value=dtype.type(0)), array.isna()


def _register_arrays() -> None:
    def add(cls: type, split: Callable[[Any], Any], build: Callable[..., Any]) -> None:
        _register(cls, split, build, list, _copy)

    arrays = pd.arrays
    for cls in (arrays.IntegerArray, arrays.FloatingArray, arrays.BooleanArray):
        add(cls, _split_masked, cls)
    add(
        arrays.ArrowExtensionArray,
        lambda array: [array.__arrow_array__()],
        arrays.ArrowExtensionArray,
    )
    for cls in (arrays.StringArray, arrays.ArrowStringArray):
        add(
            cls,
            lambda array: (array.to_numpy(object, na_value=None).tolist(), array.dtype),
            lambda items, dtype: pd.array(checked(items, list), checked(dtype, ExtensionDtype)),
        )
    add(arrays.NumpyExtensionArray, lambda array: [array.to_numpy()], arrays.NumpyExtensionArray)
    add(arrays.TimedeltaArray, lambda array: [array.to_numpy()], lambda spans: _series(spans).array)
    add(
        arrays.DatetimeArray,
        lambda array: (array.to_numpy(f"datetime64[{array.unit}]"), array.tz),
        lambda utc, zone: _in_zone(_series(utc).array, zone),
    )
    add(
        arrays.PeriodArray,
        lambda array: (array.view("int64"), array.dtype),
        lambda ordinals, dtype: arrays.PeriodArray(_array(ordinals), dtype),
    )
    add(
        arrays.IntervalArray,
        lambda array: (_values(array.left), _values(array.right), array.closed),
        lambda left, right, closed: arrays.IntervalArray.from_arrays(
            _array(left), _array(right), closed
        ),
    )
    add(
        arrays.SparseArray,
        lambda array: (array.to_dense(), array.dtype),
        lambda dense, dtype: arrays.SparseArray(
            _array(dense), dtype=checked(dtype, pd.SparseDtype)
        ),
    )
    add(
        pd.Categorical,
        attrgetter("codes", "dtype"),
        lambda codes, dtype: pd.Categorical.from_codes(_array(codes), dtype=dtype),
    )


def _split_categories(dtype: Any) -> tuple[Any, bool]:
    return None if dtype.categories is None else _values(dtype.categories), dtype.ordered


def _register_dtypes() -> None:
    numbers = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
    masked = [type(pandas_dtype(name)) for name in (*numbers, "Float32", "Float64", "boolean")]
    for cls in (*masked, pd.PeriodDtype):
        _register(cls, lambda dtype: [str(dtype)], lambda name: pandas_dtype(checked(name, str)))
    # Most of Arrow's types can't be read back from their names, so an empty array stands for one.
    _register(
        pd.ArrowDtype,
        lambda dtype: [pd.array([], dtype)],
        lambda empty: checked(empty, pd.arrays.ArrowExtensionArray).dtype,
    )
    _register(
        pd.DatetimeTZDtype,
        attrgetter("unit", "tz"),
        lambda unit, zone: pd.DatetimeTZDtype(unit, checked(zone, tzinfo)),
    )
    _register(pd.IntervalDtype, attrgetter("subtype", "closed"), pd.IntervalDtype)
    _register(pd.SparseDtype, attrgetter("subtype", "fill_value"), pd.SparseDtype)
    _register(
        pd.StringDtype,
        lambda dtype: [dtype.storage] if dtype.na_value is pd.NA else [dtype.storage, np.nan],
        pd.StringDtype,
    )
    _register(
        pd.CategoricalDtype,
        _split_categories,
        lambda values, ordered: pd.CategoricalDtype(
            None if values is None else _index(values), ordered
        ),
    )


def _split_offset(offset: Any) -> tuple[Any, ...]:
    # A calendar is made again from the holidays and the week's mask.
    options = {name: item for name, item in offset.kwds.items() if name != "calendar"}
    return offset.n, offset.normalize, options


def _build_offset(cls: type, count: int, normalize: bool, options: dict[str, Any]) -> Any:
    for option in checked(options, dict).values():
        checked(option, int, float, str, tuple, timedelta, np.generic, type(None), weekday)
    return cls(checked(count, int), normalize, **options)


def _register_scalars() -> None:
    register_constant(pd.NA)
    register_constant(pd.NaT)
    _register(
        pd.Timestamp,
        lambda moment: (moment.to_datetime64(), moment.tz),
        lambda utc, zone: _in_zone(pd.Timestamp(checked(utc, np.datetime64)), zone),
        pd.Timestamp.isoformat,
    )
    _register(
        pd.Timedelta,
        lambda span: [span.to_timedelta64()],
        lambda span: pd.Timedelta(checked(span, np.timedelta64)),
        pd.Timedelta.total_seconds,
    )
    _register(
        pd.Period,
        attrgetter("ordinal", "freq"),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=_offset(freq)),
    )
    _register(pd.Interval, attrgetter("left", "right", "closed"), pd.Interval)
    for cls in vars(pd.offsets).values():
        if isinstance(cls, type) and issubclass(cls, pd.offsets.BaseOffset):
            _register(cls, _split_offset, partial(_build_offset, cls), attrgetter("freqstr"))


_register_tables()
_register_indexes()
_register_arrays()
_register_dtypes()
_register_scalars()
