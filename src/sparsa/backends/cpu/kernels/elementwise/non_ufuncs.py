"""NumPy's elementwise functions that are no ufuncs, spelled in ufuncs and `where`.

Each covers the usual dtypes and arguments. For any other it raises or returns `NotImplemented`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

EXACT_POWER = 22  # the last power of ten that a double holds exactly


def _clip(x: Any, low: Any, high: Any) -> Any:
    if low is None or high is None:
        return np.minimum(x, high) if low is None else np.maximum(x, low)
    return np._core.umath.clip(x, low, high)  # type: ignore[attr-defined]


def _round(x: Any, decimals: int) -> Any:
    if x.dtype.kind != "f" or abs(decimals) > EXACT_POWER:
        return NotImplemented
    if not decimals:
        return np.rint(x)
    scale = 10.0 ** abs(decimals)
    return np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale


def _nan_to_num(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    if x.dtype.kind != "f":
        return NotImplemented
    info, number = np.finfo(x.dtype), x.dtype.type
    high, low = info.max if posinf is None else posinf, info.min if neginf is None else neginf
    finite = np.where(x == np.inf, number(high), np.where(x == -np.inf, number(low), x))
    return np.where(x != x, number(nan), finite)


def _isclose(x: Any, y: Any, rtol: Any, atol: Any, equal_nan: bool) -> Any:
    if not (np.isfinite(rtol) and np.isfinite(atol)):
        return NotImplemented
    y = y.astype(np.result_type(y.dtype, 1.0)) if hasattr(y, "dtype") else y * 1.0
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


SPELLINGS: dict[Any, Callable[..., Any]] = {
    np.clip: _clip,
    np.round: _round,
    np.nan_to_num: _nan_to_num,
    np.isclose: _isclose,
    np.real: lambda x: NotImplemented if x.dtype.kind == "c" else x,
}
