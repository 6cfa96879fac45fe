"""Kernels stay inside their arrays, and the two ways of showing so do catch one that strays."""

import os
import signal

import pytest
from processes import PATIENCE, finish, run, start

from sparsa.backends.cpu.runtime import machine

posix = pytest.mark.skipif(os.name != "posix", reason="there is no mprotect here")

# No public constructor lets in the last index of `a`, which is one too large.
STRAYING = """
    import numpy as np
    import sparsa

    def straying(rows):
        indices = np.tile(np.arange(8), rows)
        indices[-1] = 8
        pattern = sparsa.Pattern._from_csr(np.arange(rows + 1) * 8, indices, (rows, 8))
        return sparsa.SparseTensor._from_parts(pattern, np.ones(8 * rows))
"""


def test_bounds_checks_catch_a_kernel_that_overruns():
    script = """
        for rows, width in [(1, ()), (1, (7,)), (5000, (7,))]:
            try:
                straying(rows) @ np.ones((8, *width))
            except IndexError as error:
                print(error)
    """
    output = run(STRAYING, script, NUMBA_BOUNDSCHECK=1, SPARSA_NUM_THREADS=3)
    kernels = "_spmv", "_multiply", "_multiply"
    assert output.splitlines() == [f"kernel {name} went out of bounds" for name in kernels]


@posix
def test_a_protected_page_catches_a_kernel_that_overruns():
    script = """
        import resource
        from fenced import fenced

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        straying(1) @ fenced(np.ones((8, 7)), at_end=True)
    """
    process = start(STRAYING, script, NUMBA_BOUNDSCHECK=0)
    process.communicate(timeout=PATIENCE)
    assert -process.returncode in (signal.SIGSEGV, signal.SIGBUS)


@posix
def test_every_kernel_stops_short_of_a_protected_page():
    script = "import fenced; fenced.check('f8', [7, 67])"
    output = finish(start(script, SPARSA_NUM_THREADS=3), patience=600)
    label, *unreached = output.splitlines()[-1].split()
    # Some are for CPUs with AVX-512, and some for those without.
    blocks = ["merging._count_blocks", "merging._write_blocks"]
    bitmask = ["bitmask._compress", "bitmask._count", "bitmask._fill"]
    assert label == "unreached:"
    assert unreached == (["merging._merge"] if machine.AVX512 else bitmask + blocks)
