"""The primitives on indices alone. They have no operands, and so no derivatives."""

from sparsa.primitives.backend import Backend
from sparsa.primitives.declaration import primitive

coo_to_csr = primitive(
    Backend.coo_to_csr,
    """The `indptr` of the sorted row numbers `rows`, which are below `count`.""",
)

csr_to_coo = primitive(
    Backend.csr_to_coo,
    """The row number of each of the `nnz` entries: the reverse of `coo_to_csr`.""",
)

csr_to_csc = primitive(
    Backend.csr_to_csc,
    """The `indptr`, `indices` and `order` of the transpose of a layout with these arrays.""",
)

counting_sort = primitive(
    Backend.counting_sort,
    """Sort entries stably by `keys`, which are below `count`, carrying the indices `payload`.

    Returns the `indptr` of all `count` keys, the sorted `payload` and the `order` that sorts.
    """,
)

sort_coords = primitive(
    Backend.sort_coords,
    """Sort entries stably by `coords`, one array for each of one or more axes of these `lengths`.

    Returns the distinct coordinates in order; the `order` that sorts the entries, or None if they
    are sorted; and the `indptr` of the runs of equal coordinates in that order, or None if no two
    are equal. The coordinates are the given arrays only if both of those are None.
    """,
)

ranges = primitive(
    Backend.ranges,
    """The `indptr` and contents of runs of `counts[i]` numbers from `starts[i]`, `step` apart.

    All the numbers are below `bound`.
    """,
)

merge = primitive(
    Backend.merge,
    """The union or the intersection of two layouts of one shape, neither with an `order`.

    Also returns where each of its entries is in `a` and in `b`, or -1 where it is not.
    """,
)

equal_ranges = primitive(
    Backend.equal_ranges,
    """Binary search: the part of each sorted `indices[starts[k]:stops[k]]` that equals `wanted[k]`.

    Returns the starts and the stops of those parts. An empty part lies where its number would go.
    """,
)

match = primitive(
    Backend.match,
    """An equi-join: all `p` and `k` with `keys[p] == wanted[k]`, in order of `p`.

    Both arrays hold numbers below `count`.
    """,
)

spgemm_symbolic = primitive(
    Backend.spgemm_symbolic,
    """The symbolic phase of SpGEMM: the layout of `a @ b`, which has no `order`.""",
)

build_rulebook = primitive(
    Backend.build_rulebook,
    """For each tap `k`, all `(i, j)` with `targets[i] + shifts[k] == sources[j]`.

    Both arrays increase strictly. They are int64, or hold Python's integers if a sum might not fit.
    """,
)
