"""The sparse columns of pandas: in a data frame, in a series, or alone."""

from typing import Any

import numpy as np
import pandas

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays, dtypes
from sparsa.ops.convert import stored_in_full
from sparsa.ops.create import from_coords
from sparsa.ops.operands import as_fill
from sparsa.ops.shape.joining import stack
from sparsa.ops.shape.transposing import transpose


def read(x: Any, share: bool) -> SparseTensor | None:
    """`x` without its labels, or None if no column is sparse. The values are always copied."""
    kinds = x.dtypes if isinstance(x, pandas.DataFrame) else [x.dtype]
    if not any(isinstance(kind, pandas.SparseDtype) for kind in kinds):
        return None
    if not isinstance(x, pandas.DataFrame):
        return _from_column(x.array if isinstance(x, pandas.Series) else x).copy()
    return transpose(stack([_from_column(column.array) for _, column in x.items()])).copy()


def _from_column(column: Any) -> SparseTensor:
    if not isinstance(column, pandas.arrays.SparseArray):
        return stored_in_full(arrays.as_array(column, "asarray"))
    values = arrays.as_array(column.sp_values, "asarray")
    fill = np.nan if pandas.isna(column.fill_value) else column.fill_value
    if fill != fill and values.dtype.kind in "biu":
        values = values.astype(dtypes.FLOAT64)  # as in the dense form that pandas gives
    rows = column.sp_index.to_int_index().indices
    fill = as_fill(fill, values.dtype, "asarray")
    return from_coords([rows], values, (len(column),), "asarray", fill)
