"""Elementwise formulas of large arrays, in one pass over memory and on all threads.

The formula is called once with `_Term`s for its arrays, which note down its steps. These then run a
block at a time, so what lies between them stays in cache and no fresh page is touched for it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sparsa.backends.cpu.kernels import steps
from sparsa.backends.cpu.kernels.copying import contiguous
from sparsa.backends.cpu.kernels.spellings import SPELLINGS
from sparsa.backends.cpu.memory import ALIGNMENT, empty, scratch
from sparsa.backends.cpu.runtime.kernel import threads_for
from sparsa.dtypes import HALF, SUPPORTED, accumulator

BLOCK = 2048  # elements: enough to hide the call of a loop, and few enough for the nearest caches
CHEAP_BYTES = 1 << 20  # that NumPy takes through a cheap ufunc while a formula would be set up
BOOL = np.dtype(bool)

# Those that keep up with memory. Any other is reckoned at a few steps of work for each element.
_CHEAP = frozenset(
    getattr(np, name)
    for names in (
        "add subtract multiply divide negative positive absolute conjugate square reciprocal",
        "equal not_equal less less_equal greater greater_equal maximum minimum fmax fmin",
        "logical_and logical_or logical_xor logical_not isnan isinf isfinite signbit",
        "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift rint floor ceil trunc",
    )
    for name in names.split()
)
_PLAIN = frozenset(dtype for dtype in SUPPORTED - HALF if dtype.kind != "c")
_OF_BITS = np.nextafter, np.spacing  # which cannot be worked out in a wider type
_KNOW_NUMBERS = np.power, np.floor_divide, np.remainder  # and have loops of their own for one


def evaluate(formula: Callable[..., Any], operands: Sequence[Any]) -> Any:
    given = [x for x in operands if type(x) is np.ndarray and x.ndim]
    if formula in _CHEAP and all(x.nbytes < CHEAP_BYTES and x.dtype in _PLAIN for x in given):
        return formula(*operands)
    try:
        program = _Program(given)
        out, listed = program.of(formula, operands)
    except (AttributeError, OverflowError, TypeError, ValueError):
        # There is a step that only NumPy can take, or an error that it should word.
        return formula(*operands)
    for rows in program.run(listed):
        # NumPy meets the same error there, and warns or raises as it has been told to.
        formula(*(program.part(x, rows) if _is_array(x) else x for x in operands))
    return out


def _is_array(x: Any) -> bool:
    return type(x) is np.ndarray and x.ndim > 0


class _Term(NDArrayOperatorsMixin):
    """A block of elements: in an array that has an `address`, or else in scratch space."""

    __slots__ = ("address", "advance", "casts", "dtype", "program", "uniform")

    def __init__(self, program: "_Program", dtype: np.dtype, address: int = 0, advance: int = 0):
        if dtype not in SUPPORTED:
            raise TypeError(f"no step takes {dtype}")
        self.program, self.dtype, self.address, self.advance = program, dtype, address, advance
        self.casts: dict[np.dtype, _Term] = {}
        self.uniform = False

    def __bool__(self) -> bool:
        raise TypeError("a term has no elements yet")

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("a term has no elements yet")

    def copy(self) -> "_Term":
        return self.program.step(steps.cast_loop(self.dtype, self.dtype), [self], self.dtype)

    def astype(self, dtype: Any) -> "_Term":
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if dtype not in self.casts:
            self.casts[dtype] = self.program.step(steps.cast_loop(self.dtype, dtype), [self], dtype)
        return self.casts[dtype]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # Another library's loops may report errors through Python, as that of integer powers does.
        own = type(ufunc) is np.ufunc and getattr(np._core.umath, ufunc.__name__, None) is ufunc  # type: ignore[attr-defined]
        if method != "__call__" or options or ufunc.nout > 1 or not own:
            return NotImplemented
        given = [type(x) if type(x) in (int, float, complex) else _dtype_of(x) for x in inputs]
        due = ufunc.resolve_dtypes((*given, None))
        if ufunc is np.power and due[1].kind == "i" and (type(inputs[1]) is _Term or inputs[1] < 0):
            return NotImplemented
        # NumPy does the same with half precision, but an element at a time.
        exact = due if ufunc in _OF_BITS else tuple(map(accumulator, due))
        loop, program = steps.ufunc_loop(ufunc, exact), self.program
        terms = [program.term(*each) for each in zip(inputs, due, exact, strict=False)]
        terms[-1].uniform = ufunc in _KNOW_NUMBERS and type(inputs[-1]) is not _Term
        costly = ufunc not in _CHEAP or due[0].kind == "c"
        return program.step(loop, terms, exact[-1], costly).astype(due[-1])

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not np.where:
            spelling = SPELLINGS.get(function)
            return NotImplemented if spelling is None else spelling(*args, **options)
        truth, *choices = args
        stand_ins = (np.zeros((), x.dtype) if type(x) is _Term else x for x in choices)
        dtype, term = np.where(True, *stand_ins).dtype, self.program.term
        terms = [term(truth, BOOL, BOOL), *(term(x, dtype, dtype) for x in choices)]
        return self.program.step(steps.choice_loop(dtype.itemsize), terms, dtype)


_Steps = list[tuple[steps.Loop, list[_Term]]]


def _dtype_of(x: Any) -> np.dtype:
    return BOOL if type(x) is bool else x.dtype


class _Program:
    """The steps of a formula. Its result is `rows` of `width`, taken a `block` at a time."""

    def __init__(self, given: list[np.ndarray]) -> None:
        shape = given[0].shape
        self.flat = all(x.shape == shape and x.flags.c_contiguous for x in given)
        self.shape = shape if self.flat else np.broadcast_shapes(*(x.shape for x in given))
        self.size = math.prod(self.shape)
        self.rows = self.size if self.flat else self.shape[0]
        self.width = self.size // max(self.rows, 1)
        if not self.size:
            raise ValueError("there is nothing to run")
        self.block = max(BLOCK // self.width, 1)
        self.steps: _Steps = []
        self.held: list[np.ndarray] = []  # the arrays whose addresses the terms have
        self.work = 0

    def of(self, formula: Callable[..., Any], operands: Sequence[Any]) -> tuple[np.ndarray, _Steps]:
        """The steps of `formula`, and the new array in which they will leave its result."""
        try:
            result = formula(*(self._input(x) if _is_array(x) else x for x in operands))
            if result.address:
                raise ValueError("the result is an operand")
            out = empty(self.shape, result.dtype)
            result.address, result.advance = out.ctypes.data, self.width * out.itemsize
            return out, self.steps
        finally:
            self.steps = []  # terms refer to the program, and a cycle would keep its arrays

    def _input(self, x: np.ndarray) -> _Term:
        """The term for an operand, which broadcasts to the result's shape."""
        if not self.flat:
            x = np.broadcast_to(x, self.shape)
            if not x.strides[0]:
                return self._in(np.ascontiguousarray(x[: self.block]), 0)
            if self.width > 1 and not any(x.strides[1:]):
                column = self._in(contiguous(x[(slice(None), *[0] * (x.ndim - 1))]), 1)
                return self.step(steps.stretch_loop(x.itemsize), [column], x.dtype)
            if any(n > 1 and not stride for n, stride in zip(x.shape, x.strides, strict=True)):
                raise ValueError("no step broadcasts along some of the later axes")
        return self._in(contiguous(x), self.width)

    def term(self, x: Any, due: np.dtype, exact: np.dtype) -> _Term:
        """A term or a number, rounded to `due` and held in `exact`."""
        if type(x) is _Term:
            return x.astype(due).astype(exact)
        block = np.empty(self.block * self.width, exact)
        block[:] = np.array(x, due).reshape(())
        return self._in(block, 0)

    def step(
        self, loop: steps.Loop, terms: list[_Term], dtype: np.dtype, costly: bool = False
    ) -> _Term:
        """The result of `loop` on `terms`."""
        terms = [*terms, _Term(self, dtype)]
        self.steps.append((loop, terms))
        self.work += 4 * self.size if costly else self.size * terms[0].dtype.itemsize // 32
        return terms[-1]

    def run(self, program: _Steps) -> list[slice]:
        """Take the steps. Returns blocks of rows that show each floating-point error that arose."""
        places, size = {}, 0
        for _, (*_, term) in program:
            if not term.address:
                places[id(term)] = size
                size += -(-self.block * self.width * term.dtype.itemsize // ALIGNMENT) * ALIGNMENT
        threads, start, apart = threads_for(self.work), 0, 0
        if size:
            space = scratch(threads, size, np.dtype(np.uint8))
            start, apart = -(-space.ctypes.data // ALIGNMENT) * ALIGNMENT, space.shape[1]
        listed = []
        for loop, terms in program:
            listed += *loop[:3], len(terms)
            for x in terms:
                where = (
                    (x.address, x.advance, 0) if x.address else (start + places[id(x)], 0, apart)
                )
                listed += *where, 0 if x.uniform else x.dtype.itemsize
        flagged = np.full(steps.FLAGS + 1, -1, np.int64)
        arguments = np.array(listed, np.int64), self.block, self.rows, self.width, flagged
        steps.run_steps(-(-self.rows // self.block), None, self.work, *arguments, threads=threads)
        return [slice(i, i + self.block) for i in sorted({*flagged.tolist()})[1:]]

    def part(self, x: np.ndarray, rows: slice) -> np.ndarray:
        """What the operand `x` contributes to these `rows`."""
        return x.flat[rows] if self.flat else np.broadcast_to(x, self.shape)[rows]

    def _in(self, x: np.ndarray, per_row: int) -> _Term:
        self.held.append(x := x if x.flags.aligned else x.copy())
        return _Term(self, x.dtype, x.ctypes.data, per_row * x.itemsize)
