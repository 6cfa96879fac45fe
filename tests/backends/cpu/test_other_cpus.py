"""The kernels, compiled for CPUs with fewer instructions than this one."""

import platform

import pytest
from processes import run

CHECKS = """
    import numpy as np
    import sparsa

    # Every float16, and its rounding: normal, subnormal, overflowing, infinite and NaN.
    every = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, -1)
    for scale in np.array([1, 0.337, -3.1], np.float16):
        with np.errstate(all="ignore"):
            expected = (np.float32(scale) * every.astype(np.float32)).astype(np.float16)
        np.testing.assert_array_equal(sparsa.coo([[0], [0]], scale) @ every, expected)

    a = sparsa.random((200, 200), 0.3, rng=0)
    full = a.to_dense()
    np.testing.assert_allclose((a @ a).to_dense(), full @ full)
    np.testing.assert_allclose(full @ a, full @ full)
    np.testing.assert_allclose(sparsa.softmax(a).to_dense().sum(1), 1)
    b, x = (a * 3).astype("i1"), np.arange(200 * 37).astype("i1").reshape(200, 37)
    np.testing.assert_array_equal(b @ x, b.to_dense() @ x)
    print("right")
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 CPUs")
@pytest.mark.parametrize(
    ("name", "features"), [("x86-64", ""), ("haswell", "+avx2,+fma,+f16c")], ids=["SSE2", "AVX2"]
)
def test_older_x86(name, features):
    assert run(CHECKS, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features) == "right"
