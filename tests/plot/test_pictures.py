"""`spy` and the notebook view."""

import base64
import io
import re

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from oracle import make, shapes, stored, tensors
from processes import run

import sparsa
from sparsa.plot import binning

matplotlib.use("agg")

A = make(np.random.default_rng(0), (6, 9))
HUGE = 2**63 - 1
ODD = {
    "scalar": sparsa.asarray(2.0),
    "vector": sparsa.random(10**6, nnz=30, rng=0),
    "empty": sparsa.zeros((30, 50)),
    "no rows": sparsa.zeros((0, 5)),
    "no batches": sparsa.zeros((0, 3, 5)),
    "many empty batches": sparsa.zeros((100, 3, 5)),
    "huge": sparsa.random((HUGE,) * 4, nnz=3, rng=0),
    "dense axes": sparsa.random((9, 9, 4), 0.3, sparse_ndim=2, rng=0),
    "whole rows": sparsa.random((900, 4), 0.3, sparse_ndim=1, rng=0),
    "all dense": sparsa.from_dense(np.ones((2, 3)), sparse_ndim=0),
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def panels(ax):
    return [
        np.ma.filled(other.images[0].get_array(), 0) for other in ax.figure.axes if other.images
    ]


def thumbnail(a):
    (encoded,) = re.findall(r'base64,([^"]*)', a._repr_html_())
    return pyplot.imread(io.BytesIO(base64.b64decode(encoded)))[..., :3]


@given(
    shapes(min_rank=2).flatmap(lambda shape: tensors(shape, ["f8"], sparse_ndim=len(shape))),
    st.integers(1, 5),
    st.integers(1, 5),
)
def test_cells_count_their_entries(a, height, width):
    def expected(mask, grid):
        counts = np.zeros_like(grid.counts)
        *_, i, j = np.nonzero(mask)
        np.add.at(counts, (i // grid.cell[0], j // grid.cell[1]), 1)
        return counts

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binning, "CHUNK", 4)
        for batch in [(), *binning.batches_of(a, 3)]:
            grid = binning.binned(a, height, width, batch)
            assert grid.counts.shape[0] <= height and grid.counts.shape[1] <= width
            assert (grid.counts == expected(stored(a)[batch], grid)).all()


@pytest.mark.parametrize("kind", ["tensor", "view", "pattern", "scipy"])
def test_a_small_matrix_is_drawn_entry_by_entry(kind):
    given = {"tensor": A, "view": A.mT.copy().mT, "pattern": A.pattern, "scipy": A.to_scipy()}
    (counts,) = panels(sparsa.spy(given[kind]))
    assert (counts == stored(A)).all()


def test_each_batch_has_a_panel():
    a = make(np.random.default_rng(0), (2, 3, 4, 5))
    ax = sparsa.spy(a)
    assert np.array_equal(panels(ax), stored(a).reshape(6, 4, 5))
    assert ax.figure.axes[5].get_title() == f"[1, 2]  {a[1, 2].nnz} entries"


@pytest.mark.parametrize("batches", [50, 2**50])
def test_of_many_batches_the_first_that_hold_entries_are_drawn(batches):
    a = sparsa.coo([[7, 7, 30, 41], [0, 1, 1, 0], [0, 1, 0, 0]], 1.0, (batches, 2, 2))
    ax = sparsa.spy(a, panels=2)
    assert np.array_equal(panels(ax), [[[1, 0], [0, 1]], [[0, 0], [1, 0]]])
    assert "first 2 batches" in ax.figure.get_suptitle()
    with pytest.raises(ValueError, match="panels is 0"):
        sparsa.spy(a, panels=0)


def test_given_axes_get_all_batches_overlaid():
    _, (_, ax) = pyplot.subplots(1, 2)
    assert sparsa.spy(sparsa.stack([A, A]), ax=ax) is ax
    assert np.array_equal(panels(ax), [2 * stored(A)])
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize("length", [1001, 10**7, HUGE])
def test_lone_entries_in_the_corners_are_seen(length):
    ends = [0, length - 1]
    a = sparsa.coo([np.repeat(ends, 2), np.tile(ends, 2)], 1.0, (length, length))
    ax = sparsa.spy(a)
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba()).astype(int)
    for picture in pixels, 255 * thumbnail(a):
        i, j = np.nonzero(picture[..., 2] - picture[..., 0] > 20)  # blue, unlike text and frame
        assert len({*zip(i > len(picture) / 2, j > picture.shape[1] / 2, strict=True)}) == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD)
def test_odd_shapes_show_every_entry(name):
    a = ODD[name]
    ax = sparsa.spy(a)
    ax.figure.savefig(io.BytesIO())
    assert sum(counts.sum() for counts in panels(ax)) == a.nnz
    assert (thumbnail(a) < 1).any() == bool(a.nnz)


def test_the_notebook_view_has_the_facts_and_the_structure():
    a = A.with_values(A.values.astype("f4"), fill_value=2)
    cells = dict(re.findall(r"<th[^>]*>([^<]*)</th><td[^>]*>([^<]*)", a._repr_html_()))
    assert cells["shape"] == "(6, 9)" and cells["entries"] == str(a.nnz)
    assert cells["dtype"] == "float32" and cells["fill value"] == "2.0"
    assert np.array_equal((thumbnail(a) < 1).any(axis=-1), stored(a))


def test_text_in_the_notebook_view_stays_text():
    class Named(sparsa.SparseTensor):
        dtype = "<b>&"

    page = Named(A.pattern, A.values)._repr_html_()
    assert "&lt;b&gt;&amp;" in page and "<b>" not in page


def test_a_notebook_needs_neither_matplotlib_nor_rich():
    script = """
        import sys
        sys.modules["matplotlib"] = None
        import sparsa
        print("rich" in sys.modules, "<img" in sparsa.zeros(3)._repr_html_())
    """
    assert run(script) == "False True"
