"""sparsa beside a release of Dask from before the one that it needs, which pip installs here."""

import subprocess
import sys

import pytest
from processes import run


@pytest.fixture(scope="module")
def old_dask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, "dask==2024.8.0", "distributed==2024.8.0"], check=True)
    return str(folder)


@pytest.mark.parametrize("order", ["sparsa, dask.array, distributed", "distributed, dask.array"])
def test_dask_works_and_sparsa_dask_names_the_release(old_dask, order):
    script = f"""
        sys.path.insert(0, {old_dask!r})
        import {order}
        import dask.array as da, numpy as np, sparsa
        a = sparsa.random((8, 6), 0.4, rng=0)
        x = da.from_array(a, chunks=(3, 4))
        assert da.ones(6, chunks=2).rechunk(3).sum().compute() == 6
        np.testing.assert_allclose(x.var(axis=1).compute(), a.to_dense().var(axis=1))
        try:
            sparsa.dask.load
        except ImportError as error:
            print(error)
    """
    assert run(script).startswith("sparsa.dask does not work with this dask 2024.8.0")
