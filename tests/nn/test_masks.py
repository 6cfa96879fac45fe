"""The attention masks, against their definitions on a dense grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsa
from sparsa import nn

small = st.integers(0, 12)
reaches = small | st.just(10**30)
steps = st.integers(1, 12) | st.just(10**30)


def assert_selects(mask, length, rule):
    expected = np.array([rule(i, j) for i in range(length) for j in range(length)], bool)
    expected = expected.reshape(length, length)
    assert (mask.shape, mask.dtype, mask.fill_value) == ((length, length), bool, False)
    assert mask.pattern == sparsa.from_dense(expected).pattern
    assert mask.values.all()


@given(small, reaches, reaches, steps)
def test_windows(length, before, after, step):
    assert_selects(nn.causal_mask(length), length, lambda i, j: j <= i)
    assert_selects(nn.sliding_mask(length, before), length, lambda i, j: abs(i - j) <= before)
    mask = nn.sliding_mask(length, before, after)
    assert_selects(mask, length, lambda i, j: -before <= j - i <= after)
    mask = nn.dilated_mask(length, before, after, dilation=step)
    assert_selects(
        mask, length, lambda i, j: (j - i) % step == 0 and -before <= (j - i) // step <= after
    )


@given(small, steps)
def test_blocks(length, size):
    assert_selects(nn.block_mask(length, size), length, lambda i, j: i // size == j // size)


@given(st.integers(5, 12), st.lists(st.integers(-5, 4), max_size=6))
def test_global_tokens(length, tokens):
    chosen = {token % length for token in tokens}
    assert_selects(nn.global_mask(length, tokens), length, lambda i, j: bool({i, j} & chosen))


def test_masks_combine():
    mask = (nn.sliding_mask(20, 2) | nn.global_mask(20, 0)) & nn.causal_mask(20)
    assert_selects(mask, 20, lambda i, j: j <= i and (i - j <= 2 or j == 0))


def test_memory_follows_entries(peak_bytes):
    def build(n=200_000):
        local = nn.sliding_mask(n, 2) | nn.dilated_mask(n, 2, dilation=50)
        return sparsa.tril(local & nn.block_mask(n, 8) | nn.global_mask(n, [0, -1]))

    assert peak_bytes(build) < 200e6


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: nn.causal_mask(-1), ValueError, "causal_mask: length is -1"),
        (lambda: nn.causal_mask(2.0), TypeError, "length is 2.0"),
        (lambda: nn.causal_mask(2_000_000), MemoryError, "GiB"),
        (lambda: nn.sliding_mask(10**15, 1), MemoryError, "sliding_mask"),
        (lambda: nn.sliding_mask(4, 1, -2), ValueError, "after is -2"),
        (lambda: nn.dilated_mask(4, 1, dilation=0), ValueError, "dilation is 0"),
        (lambda: nn.block_mask(4, 0), ValueError, "size is 0"),
        (lambda: nn.global_mask(4, [1, 4]), IndexError, "token 4 is outside a length of 4"),
        (lambda: nn.global_mask(4, [True]), TypeError, "not bool"),
    ],
)
def test_bad_arguments(build, error, words):
    with pytest.raises(error, match=words):
        build()
