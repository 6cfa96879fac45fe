"""Times every public name of sparsa: `python -m benchmarks.sweep --help`.

A row of a table in `calls/` is a `Call`: one expression as a user writes it, and the same job in
each peer. An expression may use

- the operands of `operands.py`, such as `a`, `b` and `v`, and those that its table adds;
- whatever its table's module defines or imports;
- its library's `NAMES`. `xp.f` is `sparsa.f`, and also `np.f` through NumPy's dispatch.

`cases.py` crosses each call with sizes, structures, dtypes and interfaces. `coverage.py` keeps the
sweep from starting while a public name appears in no expression.

To work on a few calls, compile them first and then time them; `--json` and `--peers-from` spare the
peers a second run:

    python -m benchmarks.sweep --seed 0 --cache DIR --tuning --match sum --size 100 200000 --warm
    python -m benchmarks.sweep --seed 0 --cache DIR --tuning --match sum --size 100 200000
"""
