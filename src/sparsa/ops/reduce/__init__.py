"""Reductions over any set of sparse and dense axes. `sum` describes the shared parameters.

The public functions are in `totals`, `means`, `norms` and `places`. Each hands `grouping.reduce` a
function from `folds` or `moments`, which sees only `lines`: groups of entries, and what is absent.
"""

from sparsa.ops.reduce.means import mean, nanmean, nanstd, nanvar, std, var
from sparsa.ops.reduce.norms import count_nonzero, logsumexp, norm, sparsity, vector_norm
from sparsa.ops.reduce.places import argmax, argmin, nanargmax, nanargmin
from sparsa.ops.reduce.totals import (
    all,
    any,
    max,
    min,
    nanmax,
    nanmin,
    nanprod,
    nansum,
    prod,
    sum,
    ufunc_reduce,
)

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "logsumexp",
    "max",
    "mean",
    "min",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "norm",
    "prod",
    "sparsity",
    "std",
    "sum",
    "ufunc_reduce",
    "var",
    "vector_norm",
]
