"""The types of the table of cases: a `Suite` has `Row`s, and a row is timed in several `Case`s."""

import ast
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import inf
from typing import Any

from benchmarks import inputs, timing

SAME = "same"  # a library's spelling is the row's `code`
FIRST_CALL = "first call"
# The usual winners come first, so that the others can be cut short.
PEERS = (
    *("mkl", "torch", "tensorflow", "graphblas", "sparse_dot_topn"),
    *("scipy", "pydata", "jax", "spconv", "cupy"),
)
# The interfaces under which sparsa holds a framework's values. It is then the only peer.
FRAMEWORKS = {"torch": "torch", "backward": "torch", "jit": "jax"}

# A formulation with a slow kernel can win only on small inputs, and on large ones it would take
# up much of the run. Such ones stop at one of these sizes, past which they were never the fastest.
SMALL_NNZ, MEDIUM_NNZ = 50_000, 500_000


@dataclass(frozen=True)
class Form:
    """One formulation of a row in one library.

    `code` is a Python expression. It may name the operands of its suite, and whatever the suite's
    module or the library's adapter defines or imports. `xp` is the library's array namespace.
    """

    code: str
    format: str = ""  # of the sparse operands; by default each of the adapter's `FORMATS` is tried
    max_nnz: float = inf  # of the operand `a`
    apart: str = ""  # with this title it gets a ratio to itself, and is never the fastest peer
    checked: bool = True


def csr(code: str, max_nnz: float = inf) -> Form:
    return Form(code, "csr", max_nnz)


def coo(code: str, max_nnz: float = inf) -> Form:
    return Form(code, "coo", max_nnz)


Spellings = str | Form | tuple[str | Form, ...]


@dataclass(frozen=True)
class Row:
    """One job, as a user of each library writes it. A library's fastest correct spelling counts."""

    code: str
    scipy: Spellings = ()
    torch: Spellings = ()
    jax: Spellings = ()
    mkl: Spellings = ()
    tensorflow: Spellings = ()
    graphblas: Spellings = ()
    sparse_dot_topn: Spellings = ()
    pydata: Spellings = ()
    spconv: Spellings = ()
    cupy: Spellings = ()
    sparsa: Spellings = SAME
    # What every result must equal. Without it, the peers' results must equal sparsa's.
    reference: Spellings = ()
    # SciPy's spelling for a first call on a fresh pattern, if that is not simply its fastest.
    first: str = ""
    name: str = ""  # by default its code
    # The conditions that its suite makes cases from. The first input is the smallest.
    on: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ("float32",)
    interfaces: tuple[str, ...] = ("numpy",)
    widths: tuple[int, ...] = (1,)
    # Those of its inputs, if the row is a series that locates where a dense peer starts to win.
    densities: tuple[float, ...] = ()
    cases_per_input: int = 1
    max_entries: int = 20_000_000
    # Whether the operands are built anew, off the clock, for each call. Products and work on values
    # alone are timed in a loop instead, and may use what the pattern has cached.
    fresh: bool = True
    # Whether the expression only sets up, and gives the function that is timed.
    staged: bool = False
    # Whether its result is left to chance, so that it cannot be compared.
    random: bool = False

    @property
    def title(self) -> str:
        return self.name or self.code

    def forms(self, library: str) -> list[Form]:
        spellings = getattr(self, library)
        spellings = spellings if isinstance(spellings, tuple) else (spellings,)
        forms = [Form(x) if isinstance(x, str) else x for x in spellings]
        if library == "scipy" and self.first:
            forms.append(Form(self.first, apart=FIRST_CALL))
        return [replace(form, code=self.code) if form.code == SAME else form for form in forms]


@dataclass(frozen=True)
class Case:
    row: str
    input: str
    dtype: str
    size: int = 0  # about how many entries, for an input that can be generated at any size
    interface: str = "numpy"
    order: str = "C"  # of dense operands
    width: int = 1
    threads: int = 0  # 0 for all
    cpu: str = "host"
    density: float = 0
    seed: int = 0

    @property
    def label(self) -> str:
        """What tells the case from the others of its row."""
        words = [self.input, f"{self.size:,}" if self.size else "", self.dtype]
        words += [f"x{self.width}" if self.width > 1 else ""]
        for name in ("interface", "order", "threads", "cpu"):
            if (value := getattr(self, name)) != getattr(Case, name):
                words.append(f"{name}={value}")
        return " ".join(filter(None, words))


def each_input(row: Row, options: Namespace) -> Iterator[Case]:
    """A case for each input of `row`, less the real ones that are not at hand."""
    plain = Case(row.title, "", row.dtypes[0], width=row.widths[0], seed=options.seed)
    for name, density in zip_longest(row.on, row.densities, fillvalue=0):
        if inputs.is_at_hand(name):
            yield replace(plain, input=name, density=density)


@dataclass(frozen=True)
class Suite:
    rows: Sequence[Row]
    names: Mapping[str, Any]  # the globals of its expressions
    operands: Mapping[str, Callable[[Any], Any]]  # each is built from an `operands.Operands`
    cases: Callable[[Row, Namespace], Iterable[Case]] = each_input
    rounds: int = timing.ROUNDS  # with none, the time of the checked call counts
    budget: float = timing.BUDGET_SECONDS  # of a formulation in a round
    # The error that a result may have, relative to its largest projection, and exceptions by dtype.
    tolerance: float = 1e-4
    tolerances: Mapping[str, float] = field(default_factory=dict)
    # Whether results must also have the dtype of the case, and store what the reference stores.
    exact: bool = False
    # Whether peers are tried under conditions that they may not support, so that they may fail.
    tentative: bool = False

    def row(self, case: Case) -> Row:
        (row,) = (row for row in self.rows if row.title == case.row)
        return row


def names_in(code: str) -> list[str]:
    nodes = ast.walk(ast.parse(code))
    return list(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name)))
