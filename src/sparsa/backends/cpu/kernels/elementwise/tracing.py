"""From an elementwise formula to its steps: it is called with `_Term`s, which note them down."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sparsa.backends.cpu.kernels.elementwise import steps
from sparsa.backends.cpu.kernels.elementwise.non_ufuncs import SPELLINGS
from sparsa.dense.dtypes import BOOL, FLOAT32, SUPPORTED, accumulator, bfloat16
from sparsa.host.caching import remembered
from sparsa.host.memory import ALIGNMENT
from sparsa.tuning import FORMULA_BLOCK

# The ufuncs that keep up with memory. Any other is reckoned at a few steps of work an element.
CHEAP = frozenset(
    getattr(np, name)
    for names in (
        "add subtract multiply divide negative positive absolute conjugate square reciprocal",
        "equal not_equal less less_equal greater greater_equal maximum minimum fmax fmin",
        "logical_and logical_or logical_xor logical_not isnan isinf isfinite signbit",
        "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift rint floor ceil trunc",
    )
    for name in names.split()
)
# These round correctly, so on every platform they may be widened: see `_may_widen`.
_WIDENED = {ufunc.__name__ for ufunc in CHEAP} | {"sqrt", "clip", "sign"}
# These have loops of their own for a later operand that is one number.
_KNOW_NUMBERS = "power", "floor_divide", "remainder", "clip"


class Input(NamedTuple):
    """An array among the operands, which has these many elements for each row of the result.

    With none, it is one block of rows that serves for all.
    """

    dtype: np.dtype
    per_row: int


class Program(NamedTuple):
    """What `steps.run` takes. Its arrays are the result, scratch space, the inputs, `constants`."""

    steps: np.ndarray
    constants: list[np.ndarray]
    dtype: np.dtype
    scratch: int  # bytes for each thread
    work: float  # for each element


def rows_per_block(width: int) -> int:
    return FORMULA_BLOCK // width or 1


@remembered
def trace(formula: Callable[..., Any], width: int, *operands: Any) -> Program | None:
    """The steps for rows of `width`, or None where NumPy has to compute or to word an error."""
    tape = _Tape(width, sum(type(x) is Input for x in operands))
    try:
        with np.errstate(over="raise"):
            return tape.program(
                formula(*(tape.input(x) if type(x) is Input else x for x in operands))
            )
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        return None


@functools.cache
@np.errstate(all="ignore")
def _may_widen(ufunc: np.ufunc, due: tuple[np.dtype, ...]) -> bool:
    """Whether rounding from single precision gives the bits of the slow loop for half precision."""
    if ufunc.__name__ in _WIDENED or due != (bfloat16, bfloat16):
        return ufunc.__name__ in _WIDENED
    # That depends on the platform's own `exp` and the like, and there are few enough cases to try.
    every = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)
    slow, widened = ufunc(every), ufunc(every.astype(FLOAT32)).astype(bfloat16)
    same = slow.view(np.uint16) == widened.view(np.uint16)
    return bool((same | np.isnan(slow) & np.isnan(widened)).all())


class _Term(NDArrayOperatorsMixin):
    """A block of elements. It lies in the array numbered `slot`, which by default is scratch."""

    def __init__(self, tape: "_Tape", dtype: np.dtype, slot: int = steps.SCRATCH, per_row: int = 0):
        if dtype not in SUPPORTED:
            raise TypeError(f"no step takes {dtype}")
        self.tape, self.dtype, self.slot, self.per_row = tape, dtype, slot, per_row
        self.offset, self.stride = 0, dtype.itemsize
        self.casts = {dtype: self}

    def __bool__(self) -> bool:
        raise TypeError("a term has no elements yet")

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("a term has no elements yet")

    def astype(self, dtype: Any) -> "_Term":
        if (dtype := np.dtype(dtype)) not in self.casts:
            self.casts[dtype] = self.tape.step(steps.cast_loop(self.dtype, dtype), [self], dtype)
        return self.casts[dtype]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # Another library's loops may report errors through Python, as that of integer powers does.
        own = ufunc is vars(np._core.umath).get(ufunc.__name__)  # type: ignore[attr-defined]
        if method != "__call__" or options or ufunc.nout > 1 or not own:
            return NotImplemented
        given = [BOOL if type(x) is bool else getattr(x, "dtype", type(x)) for x in inputs]
        due = ufunc.resolve_dtypes((*given, None))
        if ufunc is np.power and due[1].kind == "i" and (type(inputs[1]) is _Term or inputs[1] < 0):
            return NotImplemented
        exact = tuple(map(accumulator, due)) if _may_widen(ufunc, due) else due
        terms = [self.tape.term(*each) for each in zip(inputs, due, exact, strict=False)]
        for x, term in zip(inputs[1:], terms[1:], strict=True):
            if ufunc.__name__ in _KNOW_NUMBERS and type(x) is not _Term:
                term.stride = 0
        costly = ufunc not in CHEAP or due[0].kind == "c"
        result = self.tape.step(steps.ufunc_loop(ufunc, exact), terms, exact[-1], costly)
        return result.astype(due[-1])

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not np.where:
            spelling = SPELLINGS.get(function)
            return NotImplemented if spelling is None else spelling(*args, **options)
        truth, *choices = args
        stand_ins = (np.zeros((), x.dtype) if type(x) is _Term else x for x in choices)
        dtype, term = np.where(True, *stand_ins).dtype, self.tape.term
        terms = [term(truth, BOOL, BOOL), *(term(x, dtype, dtype) for x in choices)]
        return self.tape.step(steps.choice_loop(dtype.itemsize), terms, dtype)


class _Tape:
    def __init__(self, width: int, inputs: int) -> None:
        self.width, self.length = width, rows_per_block(width) * width
        self.input_slots = iter(range(steps.INPUTS, steps.INPUTS + inputs))
        self.first_constant = steps.INPUTS + inputs
        self.steps: list[tuple[steps.Loop, list[_Term]]] = []
        self.constants: list[np.ndarray] = []
        self.work = 0.0

    def input(self, x: Input) -> _Term:
        term = _Term(self, x.dtype, next(self.input_slots), x.per_row)
        if 0 < x.per_row < self.width:
            return self.step(steps.stretch_loop(x.dtype.itemsize), [term], x.dtype)
        return term

    def term(self, x: Any, due: np.dtype, exact: np.dtype) -> _Term:
        """A term or a number, rounded to `due` and held in `exact`."""
        if type(x) is _Term:
            return x.astype(due).astype(exact)
        self.constants.append(np.full(self.length, np.array(x, due).reshape(()), exact))
        return _Term(self, exact, self.first_constant + len(self.constants) - 1)

    def step(
        self, loop: steps.Loop, terms: list[_Term], dtype: np.dtype, costly: bool = False
    ) -> _Term:
        """The result of `loop` on `terms`."""
        self.steps.append((loop, [*terms, result := _Term(self, dtype)]))
        self.work += 4 if costly else terms[-1].dtype.itemsize / 32
        return result

    def program(self, result: _Term) -> Program:
        if result.slot != steps.SCRATCH:
            raise ValueError("the result is an operand")
        result.slot, result.per_row = steps.RESULT, self.width
        listed: list[int] = []
        size = 0
        for loop, terms in self.steps:
            if (made := terms[-1]) is not result:
                # With a gap, because some of NumPy's loops take arrays that touch to overlap.
                made.offset = size
                size += (self.length * made.dtype.itemsize // ALIGNMENT + 2) * ALIGNMENT
            listed += *loop[:3], len(terms)
            for x in terms:
                listed += x.slot, x.offset, x.per_row * x.dtype.itemsize, x.stride
        return Program(np.array(listed, np.int64), self.constants, result.dtype, size, self.work)
