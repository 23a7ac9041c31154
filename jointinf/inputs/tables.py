"""Take labelled containers apart into their numbers and the labels along each axis."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointinf.runtime.arrays import as_array, stack


class Header(list[Any]):
    """The labels of a container's axis. Unlike the keys of a dict, they may be mere numbering."""


class Labelled(NamedTuple):
    """Numbers, and for each axis its labels: a `range` for a default numbering, None for none at all."""

    numbers: NDArray[Any]
    axes: list[Sequence[Any] | None]

    def take(self, axis: int, order: Sequence[int]) -> Self:
        """The table with one axis put in another order."""
        axes = list(self.axes)
        if (labels := axes[axis]) is not None:
            axes[axis] = Header(labels[at] for at in order)
        return type(self)(self.numbers.take(order, axis), axes)

    def move(self, axis: int, to: int) -> Self:
        axes = list(self.axes)
        axes.insert(to, axes.pop(axis))
        return type(self)(np.moveaxis(self.numbers, axis, to), axes)

    def split(self, axis: int, shape: Sequence[int], labels: Sequence[Sequence[Any] | None]) -> Self:
        """The table with one axis cut into several, which get `labels`."""
        sizes = self.numbers.shape
        numbers = self.numbers.reshape((*sizes[:axis], *shape, *sizes[axis + 1 :]))
        return type(self)(numbers, [*self.axes[:axis], *labels, *self.axes[axis + 1 :]])


def from_pandas(data: Any) -> Labelled:
    """A DataFrame or a Series. The labels of a MultiIndex are tuples."""
    numbers = data.to_numpy()
    if numbers.dtype == object:
        numbers = data.to_numpy(na_value=np.nan)
    return Labelled(numbers, [_labels(index) for index in data.axes])


def _labels(index: Any) -> Sequence[Any]:
    default = isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1
    return range(len(index)) if default else Header(index.tolist())


def is_xarray(data: Any) -> bool:
    """Whether it is a DataArray, or a Dataset, which is also a Mapping."""
    return hasattr(type(data), "coords")


def from_xarray(data: Any, dims: list[Any]) -> Labelled:
    """A DataArray, or a Dataset with an array for each column.

    Dimensions take the order that they have in `dims`, to which new ones are added. A dimension with several
    coordinates gets tuples for labels.
    """
    if hasattr(data, "data_vars"):
        data = data.to_dataarray("column").transpose(..., "column")
    # xarray calls unnamed dimensions dim_0, dim_1 and so on, which says nothing of what they are.
    own = [dim for dim in data.dims if not re.fullmatch(r"dim_\d+", str(dim))]
    known = iter([dim for dim in dims if dim in own])
    data = data.transpose(*[next(known) if dim in own and dim in dims else dim for dim in data.dims])
    dims += [dim for dim in own if dim not in dims]
    axes: list[Sequence[Any] | None] = []
    for dim in data.dims:
        along = [coord.values.tolist() for coord in data.coords.values() if coord.dims == (dim,)]
        if isinstance(data.indexes.get(dim), pd.MultiIndex):
            axes.append(_labels(data.indexes[dim]))
        else:
            axes.append(Header(zip(*along, strict=True) if len(along) > 1 else along[0]) if along else None)
    return Labelled(data.to_numpy(), axes)


def from_records(data: Any) -> Labelled:
    """A NumPy structured array, with a field for each column."""
    return _from_columns(data.dtype.names, [as_array(data[name]) for name in data.dtype.names])


def is_columnar(data: Any) -> bool:
    """Whether it is a table or a column of a library such as polars or pyarrow."""
    kind = type(data)
    return hasattr(kind, "columns") or hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")


def from_columnar(data: Any) -> Labelled | list[Any]:
    """A table, or the entries of a column: these may be lists or dicts in their turn."""
    import narwhals as nw

    native = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(native, nw.Series):
        return native.to_list() if native.dtype.is_nested() else Labelled(native.to_numpy(), [None])
    if native is data:
        # narwhals wraps pyarrow's tables and chunked arrays, but not their pieces.
        if not hasattr(data, "columns"):
            return list(data.to_pylist())
        native = nw.from_arrow(data, backend="pyarrow")
    frame = native.collect() if isinstance(native, nw.LazyFrame) else native
    return _from_columns(frame.columns, [_entries(column.to_numpy()) for column in frame.iter_columns()])


def _entries(column: NDArray[Any]) -> NDArray[Any]:
    """A column with one axis, and with text or rows as objects, as pandas has them."""
    if column.ndim == 1 and column.dtype.kind != "U":
        return column
    return np.fromiter(column, dtype=object, count=len(column))


def unnested(table: Labelled) -> Labelled:
    """A lone column whose entries are whole rows of numbers becomes those rows."""
    numbers = table.numbers
    if numbers.dtype != object or not numbers.size or not isinstance(numbers.flat[0], list | np.ndarray):
        return table
    if numbers.ndim > 1 and numbers.shape[-1] == 1:
        table = table.split(numbers.ndim - 1, [], [])
    rows = [as_array(row) for row in numbers.flat]
    if len({row.shape for row in rows}) > 1:
        return table
    return Labelled(stack(rows).reshape(table.numbers.shape + rows[0].shape), [*table.axes, *[None] * rows[0].ndim])


def _from_columns(names: Sequence[str], columns: list[NDArray[Any]]) -> Labelled:
    if not columns:
        raise ValueError("The table has no columns.")
    return Labelled(stack(columns, -1), [*[None] * columns[0].ndim, Header(names)])
