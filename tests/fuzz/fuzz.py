"""Fuzz a reader: `python fuzz.py TARGET CORPUS [libFuzzer's flags]`. See `make fuzz`.

Kernels check their bounds, and memory is capped.
"""

import gc
import os
import resource
import sys
import tempfile
from pathlib import Path
from types import FunctionType

import atheris
import readers
from scanner import Scanner

TARGETS = {
    "mtx": readers.Market,
    "tns": readers.Frostt,
    "compression": readers.Compressed,
    "npz": readers.Members,
    "zip": readers.Zip,
    "h5": readers.Datasets,
    "hdf5": readers.Hdf5,
    "manifest": readers.Manifest,
    "scanner": Scanner,
}
# Coverage guides the search through these. Kernels are compiled from bytecode, which must stay.
WATCHED = ("sparsa.io.", "sparsa.ops.create", "sparsa.ops.schemes", "sparsa.core.validation")
WATCHED += ("sparsa.dask.", "zipfile", "uncompiled")
MEMORY = 3 << 30


def watch():
    for function in gc.get_objects():
        if type(function) is FunctionType and str(function.__module__).startswith(WATCHED):
            atheris.instrument_func(function)


def main(name, corpus, *flags):
    os.environ["NUMBA_BOUNDSCHECK"] = "1"  # sparsa imports Numba on first use
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    Path(corpus).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        target = TARGETS[name](Path(folder))
        for number, data in enumerate([*target.seeds()]):
            Path(corpus, f"seed-{number}").write_bytes(data)
            target.run(data)  # a seed must be sound, and it imports what is to be watched
        watch()
        atheris.Setup([sys.argv[0], corpus, *flags], target.check)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
