"""The sweep, which times every public name of sparsa. There is a module for each area.

Each row runs at three sizes under its plainest conditions, which are the first of its inputs,
dtypes and interfaces, and under a few conditions drawn at random. `--where` names conditions
instead. `tests/test_benchmarks.py` fails while a public name appears in no expression.
"""

import random
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.entries import Array, Entries, canonical
from benchmarks.operands import Operands
from benchmarks.table import SAME, Case, Row, Suite, names_in

# Inputs. "real" stands for each real matrix.
SQUARE = ("matrix", "pruned")
MATRICES = (*SQUARE, "long-row", "real")  # those whose axes a dense array can span
TENSORS = ("batch", "3-D", "4-D")
BOUNDED = (*MATRICES, *TENSORS, "channels")
HUGE = ("wide", "huge")
EVERY = (*BOUNDED, *HUGE)

FLOATS = ("float64", "float32", "float16", "bfloat16")
INEXACT = (*FLOATS, "complex128", "complex64")
INTEGERS = ("int64", "int32", "int8", "uint8")
REALS = (*FLOATS, *INTEGERS)
NUMBERS = (*INEXACT, *INTEGERS)
DTYPES = (*NUMBERS, "bool")

# Interfaces. Under "dispatch" `xp.f` is `np.f`. "backward" and "jit" apply to FLOATS alone.
NUMPY = ("numpy", "dispatch")
EAGER = (*NUMPY, "torch")
FORWARD = (*EAGER, "jit")
INTERFACES = (*FORWARD, "backward")
UNTRACED = (*EAGER, "backward")  # for a pattern that depends on values
COMMAND = ("command",)

# A row's reference is its spelling on dense arrays, which small cases are checked against.
call = partial(Row, reference=SAME, on=EVERY, dtypes=DTYPES, interfaces=INTERFACES)

SMALL, MEDIUM, LARGE = 100, 100_000, 1_000_000
# What a sampled case draws from. Repeats make the costly choices rarer.
SIZES = (*[100, 3_000, 50_000, 500_000] * 9, 5_000_000, 5_000_000, 20_000_000)
DRAWN = {
    "order": ("C", "C", "F", "strided"),
    "width": (3, 7, 16, 33, 100),
    "threads": (0, 0, 0, 1),
    "cpu": (*["host"] * 5, "avx2"),
}


def _allows(row: Row, case: Case) -> bool:
    return (
        ("real" if case.input in inputs.REAL_MATRICES else case.input) in row.on
        and case.size <= row.max_entries
        and case.dtype in row.dtypes
        and case.interface in row.interfaces
        and (case.interface != "dispatch" or "xp" in names_in(row.code))
        and (case.interface not in ("backward", "jit") or case.dtype in FLOATS)
    )


def _sampled(row: Row, plain: Case, real: Sequence[str]) -> Iterator[Case]:
    """An endless draw, which depends on no other row."""
    rng = random.Random(f"{row.code} {plain.seed}")
    choices = {"dtype": row.dtypes, "interface": row.interfaces, **DRAWN}
    while True:
        name, size = rng.choice(row.on), rng.choice(SIZES)
        if name == "real" and real:
            name, size = rng.choice(real), 0
        case = replace(
            plain, input=name, size=size, **{k: rng.choice(x) for k, x in choices.items()}
        )
        if name != "real" and _allows(row, case):
            # XLA's pool of threads cannot be resized.
            yield replace(case, threads=0) if case.interface == "jit" else case


def _cases(row: Row, options: Namespace) -> Iterator[Case]:
    size, top = min(MEDIUM, row.max_entries), min(LARGE, row.max_entries)
    plain = Case(
        row.code, row.on[0], row.dtypes[0], size, row.interfaces[0], width=16, seed=options.seed
    )
    if options.where or options.cold:
        for values in product(*options.where.values()):
            case = replace(plain, **dict(zip(options.where, values, strict=True)))
            case = replace(case, size=0) if case.input in inputs.REAL_MATRICES else case
            yield from [case] * _allows(row, case)
        return
    yield from (replace(plain, size=size) for size in (SMALL, max(top // 10, SMALL), top))
    real = [x for x in inputs.REAL_MATRICES if not (options.tuning and x in inputs.HELD_OUT)]
    yield from islice(_sampled(row, plain, real), options.samples)


def groups_of(suite: str, case: Case) -> list[str]:
    """The lines of the summary that a case counts in."""
    sizes = {100: "100", 20_000: "101 to 20,000", 1_000_000: "20,001 to 1 million"}
    size = next((title for most, title in sizes.items() if case.size <= most), "over 1 million")
    kinds = {"input": dict.fromkeys(TENSORS, "batch, 3-D, 4-D") | dict.fromkeys(HUGE, "huge axes")}
    kinds["input"] |= dict.fromkeys(inputs.REAL_MATRICES, "real")
    kinds["dtype"] = dict.fromkeys(FLOATS[2:], "half") | dict.fromkeys(INEXACT[4:], "complex")
    kinds["dtype"] |= dict.fromkeys(DTYPES[6:], "integers, bool")
    kinds["order"] = dict.fromkeys(("F", "strided"), "F, strided")
    names = "input", "dtype", "interface", "order", "threads", "cpu"
    values = {name: getattr(case, name) or "all" for name in names}
    groups = [f"{name}: {kinds.get(name, {}).get(x, x)}" for name, x in values.items()]
    return ["All", suite, *groups, *[f"entries: {size}"] * bool(case.size)]


def places(o: Operands, axis: int) -> Array:
    """Distinct places on an axis in random order: a quarter, or as many as there are rows."""
    length, coords = o.shape[axis], o.pattern.coords
    if length > 8 * coords.shape[1]:
        return o.rng.permutation(np.unique(coords[axis, ::48])).astype(np.int64)
    return o.rng.permutation(length)[: max(1, length // 4)]


def _neighbour(o: Operands) -> Entries:
    *others, last = o.pattern.coords
    moved = last + (o.rng.random(len(last)) < 0.5)
    return canonical(np.stack([*others, moved % o.shape[len(others)]]), o.shape)


def _transpose(o: Operands) -> Entries:
    n = len(o.pattern.coords)
    axes = [*range(n - 2), n - 1, n - 2]
    return canonical(o.pattern.coords[axes], (*(o.shape[axis] for axis in axes), *o.shape[n:]))


OPERANDS = {
    "a": lambda o: o.on(o.pattern),
    # Of the same shape, sharing about half of the positions.
    "b": lambda o: o.on(o.kept("neighbour", partial(_neighbour, o)), seed=1),
    # With the last two sparse axes swapped, so that `a @ r` is defined.
    "r": lambda o: o.on(o.kept("transpose", partial(_transpose, o)), seed=2),
    "shape": lambda o: o.shape,
    "dtype": lambda o: np.dtype(o.case.dtype),
    # Dense, for `u @ a`, `a @ v`, `y.mT @ a` and `a @ x`.
    "u": lambda o: o.dense(o.shape[-2], seed=2),
    "v": lambda o: o.dense(o.shape[-1]),
    "y": lambda o: o.dense(*o.shape[:-1], o.case.width, seed=2),
    "x": lambda o: o.dense(*o.shape[:-2], o.shape[-1], o.case.width),
    # Dense: a number for each row, and one for each element.
    "column": lambda o: o.dense(*o.shape[:-1], 1, seed=3),
    "full": lambda o: o.dense(*o.shape, seed=3),
    "rows": partial(places, axis=0),
    "columns": partial(places, axis=1),
}
# Integers are left some room, since peers may compute them as floats.
TOLERANCE = 3e-3
TOLERANCES = {"float16": 0.03, "bfloat16": 0.2, "float64": 1e-7, "complex128": 1e-7}


def area(rows: Sequence[Row], names: Mapping[str, Any]) -> dict[str, Suite]:
    """The `SUITES` of the module whose globals are `names`, with any `OPERANDS` that it adds."""
    operands, name = OPERANDS | names.get("OPERANDS", {}), names["__name__"].rpartition(".")[2]
    suite = Suite(rows, names, operands, _cases, 2, 0.012, TOLERANCE, TOLERANCES, tentative=True)
    return {f"sweep-{name}": suite}
