"""Reductions over any set of sparse and dense axes.

The public functions are in `totals`, `means`, `norms` and `places`. Each one passes a *reducer* to
`grouping.reduce_fibers`, which groups the entries into `Fibers` and gives the result its shape. The
reducers are in `monoids` and `moments`. `shortcuts` takes the commonest small calls.
"""
