"""The table of cases. Each module has `SUITES`, and is imported only when one of them is wanted.

An expression runs in its module's namespace, so a name that looks unused may be one that it needs.
"""

from importlib import import_module

from benchmarks.table import Suite

DEFAULT = ("products", "matrices", "tensors", "files")
AREAS = ("products", "values", "structure", "layers", "exchange")
MODULES = {
    **dict.fromkeys(DEFAULT, "operations"),
    **{name: name for name in ("programs", "training", "layers", "budgets", "dask", "gpu")},
    **{f"sweep-{area}": f"sweep.{area}" for area in AREAS},
}


def load(name: str) -> Suite:
    return import_module(f"{__name__}.{MODULES[name]}").SUITES[name]
