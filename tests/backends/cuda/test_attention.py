"""Masks that are full enough to be attended to in blocks."""

import numpy as np
import pytest
import torch
from devices import fetched, moved

import sparsa
from sparsa import nn, primitives
from sparsa.backends.cuda.attention import blocks
from sparsa.dense.devices import EMULATED

QUERIES, KEYS = (18, 30) if EMULATED else (700, 1000)
# The interpreter has no product of bfloat16.
TOLERANCES = {"float32": 2e-5, "float16": 4e-3} | ({} if EMULATED else {"bfloat16": 3e-2})


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    if EMULATED:
        monkeypatch.setattr(blocks, "BAND", 16)
        monkeypatch.setattr(blocks, "FEWEST", {2: 1, 4: 1})


def operands(dtype, widths):
    """A band with holes, an empty row and an empty column; `g`, `q`, `k`, `v`; and a bias."""
    rng = np.random.default_rng(0)
    i, j = np.indices((QUERIES, KEYS))
    dense = (abs(i - j) < QUERIES**0.7) & (rng.random(i.shape) < 0.8) & (i != 5) & (j != 7)
    mask = sparsa.from_dense(dense).pattern
    shapes = (QUERIES, widths[1]), (QUERIES, widths[0]), (KEYS, widths[0]), (KEYS, widths[1])
    given = [rng.standard_normal((2, *shape)).astype(dtype) for shape in shapes]
    bias = rng.standard_normal((1, mask.nnz)).astype("f4")
    bias[0, ::9] = -np.inf
    return mask, given, bias


def assert_as_in_float64(mask, given, bias, tolerance):
    def results(layout, g, *rest):
        arguments = *(*rest, None)[:4], 0.3
        gradients = primitives.attention_grad(layout, g, *arguments, len(rest) > 3)
        return primitives.attention(layout, *arguments), *gradients

    given = given if bias is None else [*given, bias]
    layout = mask._on_device(moved(given[0]).device)._csr
    found = results(layout, *map(moved, given))
    assert any(
        key[0] == "blocks" and plan for key, plan in layout.plans.items() if type(key) is tuple
    )
    with np.errstate(all="ignore"):
        due = results(mask._csr, *(x.astype("f8") for x in given))
    for x, y in zip(found, due, strict=True):
        np.testing.assert_allclose(fetched(x).astype("f8"), y, tolerance, tolerance)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("widths", "biased"),
    [((20, 3), True)] + ([] if EMULATED else [((64, 64), False), ((128, 100), True)]),
)
def test_results_and_gradients(dtype, widths, biased):
    mask, given, bias = operands(dtype, widths)
    assert_as_in_float64(mask, given, bias if biased else None, TOLERANCES[dtype] * widths[0] / 20)


def test_what_is_not_finite_reaches_only_the_rows_that_see_it():
    mask, (g, q, k, v), bias = operands("float32", (20, 3))
    k[0, 7], v[0, 7], q[0, 5], g[0, 5] = np.nan, np.inf, np.nan, np.inf
    v[1, 3, 0], k[1, KEYS - 2, 1] = np.inf, np.nan
    assert_as_in_float64(mask, [g, q, k, v], bias, 2e-5)


@pytest.mark.skipif(EMULATED, reason="too large for the interpreter")
def test_a_long_causal_mask_matches_pytorch():
    q, k, v = torch.randn(3, 2, 4, 3000, 64, device="cuda")
    due = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    found = nn.attention(q, k, v, nn.causal_mask(3000).pattern)
    torch.testing.assert_close(found, due, rtol=1e-5, atol=1e-5)
