"""Kernels compute in IEEE's default mode on every thread, and leave each thread's own as it was."""

import ctypes
import importlib.util
import os
import platform
import sys

import numpy as np
import pytest
from processes import run

import sparsa
from sparsa.host import fenv

C = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
X86 = platform.machine().lower() in ("x86_64", "amd64")
FE_UPWARD = 0x200 if sys.platform == "win32" else 0x800 if X86 else 0x400000

# `check` compares bits, because a thread that flushes finds a subnormal number equal to 0.
SUBNORMAL = """
    import numpy as np
    import sparsa

    n = 400_000
    tiny = np.full(n, 1 << 40).view(float)
    a = sparsa.csr(np.arange(n + 1), np.arange(n), tiny, (n, n))
    small, ones = sparsa.csr([0, 1], [0], tiny[:1], (1, 1)), np.ones(n)

    def is_tiny(x):
        return bool((np.asarray(x).view(int) == 1 << 40).all())

    def check():
        products = [a @ ones for _ in range(10)] + [small @ ones[:1]]
        return all(map(is_tiny, products)) and all((a > 0).values.all() for _ in range(10))
"""


def needs(library):
    return pytest.mark.skipif(not importlib.util.find_spec(library), reason=f"needs {library}")


@needs("jax")
def test_workers_that_start_inside_jit_keep_subnormal_numbers():
    script = """
        import jax
        jax.config.update("jax_enable_x64", True)
        product = jax.jit(lambda values, x: a.with_values(values) @ x)
        print(is_tiny(product(tiny, ones)), check(), is_tiny(product(tiny, ones)))
    """
    assert run(SUBNORMAL, script, SPARSA_NUM_THREADS=3) == "True True True"


@needs("torch")
def test_flushing_in_pytorch_neither_reaches_kernels_nor_is_undone():
    script = """
        import torch
        torch.set_num_threads(3)
        assert torch.set_flush_denormal(True)
        values, x = torch.from_numpy(tiny), torch.from_numpy(ones)
        print(check(), all(is_tiny(a.with_values(values) @ x) for _ in range(10)))
        print((values * x).numpy().view(int).any())  # on all of PyTorch's threads
        torch.set_flush_denormal(False)
        print(check(), all(is_tiny(a.with_values(values) @ x) for _ in range(10)))
    """
    output = run(SUBNORMAL, script, SPARSA_NUM_THREADS=3)
    assert output.splitlines() == ["True True", "False", "True True"]


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("rows", [10, 20_000], ids=["on the caller", "on all threads"])
def test_a_rounding_mode_changes_no_product_and_is_kept(rows):
    a, x = sparsa.random((rows, 50), 0.2, rng=0), np.random.default_rng(0).random(50)
    expected, one, little = a @ x, np.ones(1), 1e-30
    assert C.fesetround(FE_UPWARD) == 0
    try:
        found, rounded = a @ x, one + little
    finally:
        C.fesetround(0)
    assert rounded > 1
    assert found.tobytes() == expected.tobytes()


def test_code_that_is_compiled_under_a_rounding_mode_is_the_same(tmp_path):
    a = sparsa.random((30, 30), 0.5, dtype="f4", rng=0)
    script = f"""
        import sparsa
        sys.path.append({os.path.dirname(__file__)!r})
        from test_float_mode import C, FE_UPWARD
        a = sparsa.random((30, 30), 0.5, dtype="f4", rng=0)
        C.fesetround(FE_UPWARD)
        sparsa.softmax(a)
        C.fesetround(0)
        print(sparsa.softmax(a).values.tobytes() == {sparsa.softmax(a).values.tobytes()})
    """
    assert run(script, SPARSA_CACHE_DIR=tmp_path) == "True"


# For each error, operands of a division that meets it alone.
ERRORS = {"invalid": (0, 0), "divide": (1, 0), "over": (1e300, 1e-300), "under": (1e-300, 1e300)}


@pytest.mark.parametrize("error", ERRORS)
def test_each_error_has_the_bit_that_this_system_gives_it(error):
    x, y = np.array(ERRORS[error], float)
    with np.errstate(all="ignore"):
        C.feclearexcept(sum(fenv.FLAG_BITS.values()))
        x / y
        assert C.fetestexcept(sum(fenv.FLAG_BITS.values())) == fenv.FLAG_BITS[error]


@pytest.mark.usefixtures("several_threads")
@pytest.mark.parametrize("error", ERRORS)
def test_kernels_raise_the_error_that_errstate_names_and_no_other(error):
    (x, y), n = ERRORS[error], 100_000
    a, divisors = sparsa.coo([np.arange(n)], np.ones(n)), np.full(n, 3.0)
    a.values[-1], divisors[-1] = x, y
    with np.errstate(all="ignore", **{error: "raise"}), pytest.raises(FloatingPointError):
        a / divisors
    with np.errstate(all="raise", **{error: "ignore"}):
        np.testing.assert_array_equal((a / divisors).values, a.values / divisors)
