"""The dtypes of values and of indices."""

import functools

import ml_dtypes
import numpy as np

bfloat16 = np.dtype(ml_dtypes.bfloat16)
HALF = frozenset({np.dtype(np.float16), bfloat16})
SUPPORTED = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfdFD") | HALF
BOOL, BYTE = np.dtype(bool), np.dtype(np.uint8)
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
INT32_MAX, INT64_MAX = 2**31 - 1, 2**63 - 1


def supported(dtype: object, operation: str) -> np.dtype:
    """`dtype` in this machine's byte order, or a TypeError if values cannot have it."""
    if is_torch(dtype):
        dtype = str(dtype).removeprefix("torch.")
    try:
        resolved = np.dtype(dtype)  # type: ignore[call-overload]
    except TypeError:
        raise TypeError(f"{operation}: {dtype!r} is not a dtype") from None
    if not resolved.isnative:
        resolved = resolved.newbyteorder()
    if resolved not in SUPPORTED:
        raise TypeError(
            f"{operation}: dtype {resolved} is not supported; use bool, an integer type, float16, "
            "bfloat16, float32, float64, complex64 or complex128"
        )
    return resolved


def is_torch(dtype: object) -> bool:
    """Whether `dtype` is one of PyTorch's. JAX uses NumPy's."""
    return type(dtype).__module__ == "torch"


@functools.lru_cache(maxsize=256)
def promoted(*kinds: np.dtype) -> np.dtype:
    """The dtype that NumPy gives to the product of operands with these dtypes."""
    if bfloat16 not in kinds:
        return np.result_type(*kinds)
    # `result_type` refuses most of bfloat16's pairs, which `multiply` takes.
    return functools.reduce(lambda x, y: np.multiply.resolve_dtypes((x, y, None))[-1], kinds)


def is_floating(dtype: np.dtype) -> bool:
    """Whether `dtype` is a real floating type. NumPy does not know that of bfloat16."""
    return dtype.kind == "f" or dtype == bfloat16


def accumulator(dtype: np.dtype) -> np.dtype:
    """The type that sums of `dtype` are kept in until they are complete."""
    return FLOAT32 if dtype in HALF else dtype


def with_plain_booleans(x: np.ndarray) -> np.ndarray:
    """`x`, or a copy if it has booleans whose byte is neither 0 nor 1, as Pillow's images do.

    NumPy and the kernels read any such byte as True. Other libraries and files may count it.
    """
    if x.dtype.kind == "b" and x.view(BYTE).max(initial=0) > 1:
        return x.view(BYTE).astype(BOOL)
    return x


def index_dtype(largest: int) -> np.dtype:
    """The narrowest index type that holds `largest`."""
    return INT32 if largest <= INT32_MAX else INT64
