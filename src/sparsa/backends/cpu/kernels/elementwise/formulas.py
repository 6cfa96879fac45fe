"""Elementwise formulas of large arrays, computed by NumPy one block of rows at a time.

The temporaries of a block stay in the cache, and the result lies in recycled memory. NumPy releases
the GIL in its loops, so Python threads can share the blocks. The threads last for one call, which
leaves nothing to repair after a fork.
"""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sparsa import tuning
from sparsa.backends.cpu.kernels.elementwise.where import where
from sparsa.dense.dtypes import SUPPORTED
from sparsa.host import fenv
from sparsa.host.limits import unpinned
from sparsa.host.memory import empty
from sparsa.host.threads import get_num_threads


def evaluate(formula: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """`formula(*operands)`, for a ufunc or another function that works element by element."""
    formula = where if formula is np.where else formula
    with fenv.default():
        # Each block would report its errors anew, so NumPy reports them once, for the whole arrays.
        with contextlib.suppress(FloatingPointError):
            if (out := _by_blocks(formula, operands)) is not None:
                return out
        return formula(*operands)


def _by_blocks(formula: Callable[..., Any], operands: Sequence[Any]) -> np.ndarray | None:
    """The result, or None if blocks are of no use. An error that is not ignored is raised."""
    arrays = [x for x in operands if type(x) is np.ndarray]
    shape = np.broadcast(*arrays).shape
    size = math.prod(shape)
    # A closure may prepare a table at every call, as that of `isin` does.
    if size <= tuning.FORMULA_BLOCK or shape[0] == 1 or getattr(formula, "__closure__", None):
        return None
    has_rows = [type(x) is np.ndarray and x.ndim == len(shape) and len(x) > 1 for x in operands]

    def block_of(rows: slice) -> list[Any]:
        return [x[rows] if cut else x for x, cut in zip(operands, has_rows, strict=True)]

    with np.errstate(all="ignore"):
        first_row = formula(*block_of(slice(1)))
    if type(first_row) is not np.ndarray or first_row.dtype not in SUPPORTED:
        return None
    if first_row.shape != (1, *shape[1:]):
        return None
    if any(np.may_share_memory(first_row, x) for x in arrays):  # a view, such as the real parts
        return None
    out, step = empty(shape, first_row.dtype), max(1, tuning.FORMULA_BLOCK * shape[0] // size)
    errors: Any = {name: how if how == "ignore" else "raise" for name, how in np.geterr().items()}

    def compute(blocks: Iterator[slice]) -> None:
        with np.errstate(**errors):
            for rows in blocks:
                if type(formula) is np.ufunc:
                    formula(*block_of(rows), out=out[rows])
                else:
                    out[rows] = formula(*block_of(rows))

    blocks = [slice(start, start + step) for start in range(0, shape[0], step)]
    threads = min(get_num_threads(), size // tuning.FORMULA_THREAD_ELEMENTS)
    # SciPy keeps an error state of its own for each thread, and only the caller's counts.
    _on_threads(compute, iter(blocks), 1 if _scipy_reports_errors() else threads)
    return out


def _scipy_reports_errors() -> bool:
    state: dict[str, str] = getattr(sys.modules.get("scipy.special"), "geterr", dict)()
    return any(how != "ignore" for name, how in state.items() if name != "memory")


def _on_threads(
    compute: Callable[[Iterator[slice]], None], blocks: Iterator[slice], threads: int
) -> None:
    """Call `compute(blocks)` on so many threads, this one included. They share the iterator."""
    if threads < 2:
        return compute(blocks)
    workers = []
    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            # No thread can start at the limit of the process, or while the interpreter shuts down.
            with contextlib.suppress(RuntimeError), unpinned():
                for _ in range(threads - 1):
                    workers.append(pool.submit(compute, blocks))
            compute(blocks)
        finally:
            list(blocks)  # after Ctrl-C or an error, this leaves the workers nothing to start
    for worker in workers:
        worker.result()
