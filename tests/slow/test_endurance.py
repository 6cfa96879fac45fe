"""Many processes on one cold compile cache, and many operations in one process."""

from processes import finish, run, start

PRODUCTS = """
    import numpy as np
    import sparsa

    full = np.random.default_rng(0).integers(0, 3, (300, 300)).astype(float)
    print(np.array_equal(sparsa.from_dense(full) @ full[:, :7], full @ full[:, :7]))
"""


def test_eight_processes_start_on_one_cold_cache(tmp_path):
    processes = [start(PRODUCTS, SPARSA_CACHE_DIR=tmp_path) for _ in range(8)]
    assert [finish(process, patience=600) for process in processes] == ["True"] * 8
    written = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    assert written and all(path.is_file() for path in written)
    assert run(PRODUCTS, SPARSA_CACHE_DIR=tmp_path) == "True"
    assert {path: path.stat().st_ino for path in tmp_path.iterdir()} == written


def test_100_000_operations_on_fresh_patterns_leak_nothing():
    script = """
        import gc, sys
        import numpy as np, psutil
        import sparsa

        OPERATIONS = [
            lambda a, x: a @ x,
            lambda a, x: (a @ x[:, 0]) @ a,
            lambda a, x: a @ a.mT,
            lambda a, x: a + a[::-1],
            lambda a, x: np.exp(a * x[:, 0]),
            lambda a, x: (a.sum(0), a.max(1)),
            lambda a, x: sparsa.softmax(a),
            lambda a, x: sparsa.concatenate([a, a]).reshape(-1),
            lambda a, x: sparsa.einsum("ij,jk->ki", a, x),
            lambda a, x: sparsa.matmul_topk(a, a.mT, 2),
        ]
        rng = np.random.default_rng(0)

        def held_after(count):
            for step in range(count):
                # Shapes seldom repeat, and now and then there is work for several threads.
                shape, nnz = rng.integers(100, 500, 2), 60 if step % 101 else 8000
                a = sparsa.coo(rng.integers(0, shape, (nnz, 2)).T, rng.random(nnz), shape)
                OPERATIONS[step % len(OPERATIONS)](a, np.ones((shape[1], 7)))
            sparsa.release_memory()
            gc.collect()
            return np.array([sys.getallocatedblocks(), psutil.Process().memory_info().rss])

        before = held_after(20_000)  # compiles the kernels and fills the bounded caches
        print(*held_after(100_000) - before)
    """
    objects, size = map(int, finish(start(script, SPARSA_NUM_THREADS=2), patience=600).split())
    print(f"{objects:,} more objects, {size:,} more bytes")
    # An operation that kept one object would leave 10,000.
    assert objects < 3000
    assert size < 4 << 20
