"""Products and reductions of a matrix with more than 2^31 entries, which takes 10.1 GiB."""

from processes import finish, start

SCRIPT = """
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (13 << 30, 13 << 30))

    import numpy as np
    from numpy.testing import assert_array_equal
    import sparsa

    BLOCKS, ROWS, LENGTH, GAP = 130, 4099, 4093, 20
    rng = np.random.default_rng(0)
    columns = GAP * np.arange(LENGTH) + rng.integers(0, GAP, (ROWS, LENGTH))
    values = rng.integers(-3, 4, columns.shape, np.int8)
    indptr, shape = LENGTH * np.arange(ROWS + 1), (ROWS, GAP * LENGTH)
    block = sparsa.csr(indptr, columns.ravel(), values.ravel(), shape)
    a = sparsa.concatenate([block] * BLOCKS)
    # Each block has values of its own, so that a position which wraps around reads wrong ones.
    shifts = np.arange(BLOCKS)[:, None] - BLOCKS // 2
    a.values.reshape(BLOCKS, -1)[...] += shifts.astype(np.int8)
    assert a.nnz > 2**31 and (a.dtype, a.indptr.dtype, a.indices.dtype) == ("i1", "i8", "i4")

    def times(vector):
        met = vector[columns]
        return ((values * met).sum(1) + shifts * met.sum(1)).ravel().astype(np.int8)

    x = rng.integers(-3, 4, (shape[1], 2), np.int8)
    expected = np.stack([times(vector) for vector in x.T], 1)
    assert_array_equal(a @ x[:, 0], expected[:, 0], strict=True)
    assert_array_equal(a @ x, expected, strict=True)
    sums = (values.sum(1) + shifts * LENGTH).ravel()
    assert_array_equal(a.sum(axis=1), sums, strict=True)
    assert a.sum() == sums.sum()
    print(a.nnz, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_more_than_2_to_the_31_entries():
    nnz, peak = map(int, finish(start(SCRIPT), patience=600).split())
    print(f"{nnz:,} entries, at most {peak / 2**20:.1f} GiB resident")
    assert nnz == 130 * 4099 * 4093
