"""Loading Intel MKL's binding."""

import os
from contextlib import suppress
from importlib import import_module, metadata
from typing import Any


def import_binding() -> Any:
    """The module `sparse_dot_mkl`."""
    # pip puts MKL's runtime where the dynamic loader does not look.
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("mkl") or ():
            if "mkl_rt" in file.name:
                os.environ.setdefault("MKL_RT", str(file.locate()))
    return import_module("sparse_dot_mkl")
