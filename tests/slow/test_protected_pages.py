"""Operands beside a protected page, for each size of element and each kind of vector."""

import platform

import pytest
from processes import finish, start

# Without AVX-512, narrow elements are loaded as whole vectors wherever the array goes on.
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c"}


@pytest.mark.parametrize(
    ("dtype", "cpu"),
    [("f4", {}), ("c16", {}), ("i1", {}), ("i1", AVX2), ("f2", AVX2)],
    ids=["f4", "c16", "i1", "i1 on AVX2", "f2 on AVX2"],
)
def test_vectors_stop_short_of_a_protected_page(dtype, cpu):
    if cpu and platform.machine() != "x86_64":
        pytest.skip("names an x86 CPU")
    script = f"import fenced; fenced.check({dtype!r}, [3, 17, 131])"
    assert "unreached:" in finish(start(script, SPARSA_NUM_THREADS=3, **cpu), patience=600)
