"""`SparseTensor`: a pattern, its values and a fill value.

Methods hand over to `sparsa.ops`, which is built on this module and so is reached late, through
the package.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import sparsa
from sparsa.core.axes import MAX_RANK, Shape, refuse_rank
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern
from sparsa.core.printing import entry_lines
from sparsa.dense import arrays, devices, frameworks
from sparsa.dense.arrays import Array
from sparsa.host import memory

if TYPE_CHECKING:
    import jax.experimental.sparse
    import paddle
    import scipy.sparse
    import sparse
    import tensorflow
    import torch

LIST_BYTES = 32  # a pointer in a list, and the float that it points to


class Flags(NamedTuple):
    """Those of NumPy's `flags` that mean something for a tensor. Both are false for a view."""

    writeable: bool
    owndata: bool


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self: sparsa.ops.elementwise.general.call(ufunc, self)


def _binary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self, other: sparsa.interop.numpy.ufuncs.operator(ufunc, self, other)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """The plain, the reflected and the in-place form."""
    return (
        _binary(ufunc),
        lambda self, other: sparsa.interop.numpy.ufuncs.operator(ufunc, other, self),
        lambda self, other: sparsa.interop.numpy.ufuncs.in_place(ufunc, self, other),
    )


class SparseTensor:
    """An N-D array that stores some positions of its leading axes, and is `fill_value` elsewhere.

    `sparsa.coo`, `sparsa.csr`, `sparsa.from_dense` and `sparsa.asarray` are the usual ways to make
    one. Calling the class puts values on an existing pattern, and never copies them.

    Parameters
    ----------
    pattern : Pattern
        The stored positions on the leading, sparse axes.
    values : (nnz, *dense_shape) array
        A NumPy, PyTorch or JAX array. Its further axes are the tensor's trailing, dense axes.
    fill_value : number
        What the absent positions read as.

    Examples
    --------
    >>> import numpy as np
    >>> import sparsa
    >>> a = sparsa.coo([[0, 1], [2, 0]], [5.0, 7.0], (2, 3))
    >>> a
    SparseTensor(shape=(2, 3), dtype=float64, nnz=2, density=0.333)
    >>> print(a)
    SparseTensor(shape=(2, 3), dtype=float64, nnz=2, density=0.333)
      (0, 2)  5.0
      (1, 0)  7.0
    >>> a @ np.ones(3)
    array([5., 7.])
    """

    __slots__ = ("__weakref__", "_from_loop", "_held", "_partners", "_sources")
    __array_priority__ = 20.0  # above the subclasses of NumPy's array and SciPy's sparse arrays
    __pandas_priority__ = 5000  # above a data frame
    __hash__ = None  # type: ignore[assignment]

    _held: Storage
    # These decide what a write may do: see `sparsa.ops.views`.
    _sources: tuple[weakref.ref[Any], ...]  # what this is a view of
    _partners: tuple[weakref.ref[Any], ...]  # other libraries' arrays that share its values
    _from_loop: bool

    def __init__(self, pattern: Pattern, values: Any, *, fill_value: Any = 0) -> None:
        made = sparsa.ops.create.on_pattern(pattern, values, fill_value, "SparseTensor")
        self._held, self._sources, self._partners, self._from_loop = made._held, (), (), False

    @classmethod
    def _from_parts(cls, pattern: Pattern, values: Array, fill: Any = 0) -> SparseTensor:
        """From parts that are known to fit together. The pattern goes where the values are."""
        if devices.ON_DEVICE:
            pattern = pattern._on_device(arrays.device_of(values))
        shape = pattern.shape if values.ndim == 1 else pattern.shape + tuple(values.shape[1:])
        if len(shape) > MAX_RANK:
            refuse_rank(len(shape), "SparseTensor")
        kind = (values.dtype if type(values) is np.ndarray else arrays.dtype_of(values)).type
        fields = pattern, values, fill if type(fill) is kind else kind(fill), shape, False, False
        tensor = cls.__new__(cls)
        tensor._held = tuple.__new__(Storage, fields)  # half the cost of calling the class
        tensor._sources, tensor._partners, tensor._from_loop = (), (), False
        return tensor

    @classmethod
    def _from_storage(cls, storage: Storage) -> SparseTensor:
        """A tensor over `storage`, whose parts are known to fit together."""
        tensor = cls.__new__(cls)
        tensor._held = storage
        tensor._sources, tensor._partners, tensor._from_loop = (), (), False
        return tensor

    # Inspect

    @property
    def _storage(self) -> Storage:
        """The parts as they are held, for operations that consume lazy views directly."""
        storage = self._held
        # A parameter can be resized in place, and kernels check no bounds.
        if type(storage) is Storage and type(storage.values) is not np.ndarray:
            due = storage.pattern.nnz, *storage.shape[storage.pattern.ndim :]
            if storage.values.shape != due:
                raise ValueError(
                    f"the values of this tensor have been resized from {due} to "
                    f"{tuple(storage.values.shape)}; make a new tensor for them"
                )
        return storage

    @property
    def shape(self) -> Shape:
        """The lengths of all axes: the sparse ones, then the dense ones."""
        return self._held.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._held.shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self._held.shape)

    @property
    def dtype(self) -> Any:
        """The dtype of the values, as their library names it."""
        return self._held.values.dtype

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return int(self._held.fill.dtype.itemsize)

    @property
    def device(self) -> Any:
        """Where the values are."""
        return self._held.values.device

    @property
    def sparse_ndim(self) -> int:
        """The number of leading axes that the pattern covers."""
        return self._held.pattern.ndim

    @property
    def dense_shape(self) -> Shape:
        """The lengths of the trailing axes, which each entry holds in full."""
        return self._held.shape[self.sparse_ndim :]

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros among them included."""
        return self._held.pattern.nnz

    @property
    def nnz_per_batch(self) -> Array:
        """The entries of each matrix, shaped as the sparse axes before the last two."""
        return sparsa.ops.convert.nnz_per_batch(self._held.pattern)

    @property
    def density(self) -> float:
        """The share of positions that are stored."""
        return self.nnz / (math.prod(self._held.pattern.shape) or 1)

    @property
    def sparsity(self) -> float:
        """The share of positions that are absent."""
        return 1 - self.density

    @property
    def nbytes(self) -> int:
        """The size of the values and the pattern."""
        return int(self._held.values.nbytes) + self._held.pattern.nbytes

    @property
    def fill_value(self) -> Any:
        """What absent positions read as."""
        return self._held.fill

    @property
    def pattern(self) -> Pattern:
        """The stored positions."""
        return self._held.own_pattern()

    @property
    def values(self) -> Array:
        """The stored values in the pattern's order, shaped `(nnz, *dense_shape)`.

        Writing into them changes the tensor. Those of a view are read-only, unless they lie within
        the values of its source.
        """
        storage = self._storage
        if self._sources or storage.is_lazy:
            return sparsa.ops.views.exposed_values(self)
        return storage.values

    @values.setter
    def values(self, values: Any) -> None:
        sparsa.ops.writes.set_values(self, values)

    @property
    def flags(self) -> Flags:
        """`flags.writeable` tells whether the tensor can be assigned to, which a view cannot."""
        writeable = not sparsa.ops.views.is_view(self)
        return Flags(writeable, writeable)

    @property
    def coords(self) -> Array:
        """The position of each entry, shaped `(sparse_ndim, nnz)`. Read-only."""
        return self.pattern.coords

    @property
    def indptr(self) -> Array:
        """Where each row starts, over all sparse axes but the last, flattened. Read-only."""
        return self.pattern.indptr

    @property
    def indices(self) -> Array:
        """The coordinate of each entry on the last sparse axis. Read-only."""
        return self.pattern.indices

    def _parts(self) -> tuple[Pattern, Array]:
        """`pattern` and `values`, where a lazy view's values are an ordinary new array."""
        return self._storage.parts()

    # Derive

    def with_values(self, values: Any, *, fill_value: Any = None) -> SparseTensor:
        """A tensor with the same pattern and other values, which are never copied.

        This is how a parameter is trained: pass it as `values`.

        Parameters
        ----------
        values : (nnz, *dense_shape) array
            A NumPy, PyTorch or JAX array. Its dense axes may differ from this tensor's.
        fill_value : number, optional
            The fill of the result. It may be left out, for 0, only if this tensor's fill is 0.

        Returns
        -------
        SparseTensor

        Examples
        --------
        >>> import numpy as np
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.with_values(np.array([7, 8, 9])).tolist()
        [[7, 0, 8], [0, 0, 9]]
        """
        if fill_value is None:
            if self._held.fill:
                raise ValueError(
                    f"with_values: the fill value is {self.fill_value}, and the new values need "
                    "one too; pass fill_value=a.fill_value to keep it, or fill_value=0 to drop it"
                )
            fill_value = 0
        return sparsa.ops.create.on_pattern(self.pattern, values, fill_value, "with_values")

    def map(self, fn: Callable[..., Any], *operands: Any, fill_value: Any = None) -> SparseTensor:
        """Apply a function to the stored values alone.

        Parameters
        ----------
        fn : callable
            It is called as `fn(values, *operands at the stored positions)`, and returns the new
            values, shaped `(nnz, ...)`.
        *operands : array or SparseTensor
            They are broadcast against the tensor.
        fill_value : number, optional
            The fill of the result. By default the fill stays.

        Returns
        -------
        SparseTensor
            It has the same pattern, broadcast if an operand is larger.

        Examples
        --------
        >>> import numpy as np
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.map(np.add, np.array([10, 20, 30])).tolist()
        [[11.0, 0.0, 32.0], [0.0, 0.0, 33.0]]
        """
        return sparsa.ops.elementwise.general.map_stored(self, fn, operands, fill_value)

    def prune(self, threshold: float = 0) -> SparseTensor:
        """Drop the entries that are close to the fill value.

        Parameters
        ----------
        threshold : float
            An entry is dropped if all its elements are within this distance of the fill.

        Returns
        -------
        SparseTensor

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.prune(1.5).values
        array([2., 3.])
        """
        return sparsa.ops.convert.prune(self, threshold)

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> SparseTensor:
        """Cast the values and the fill to another dtype.

        Parameters
        ----------
        dtype : dtype
            NumPy's, or PyTorch's to get PyTorch's values.
        order, subok
            Ignored. NumPy's method has them.
        casting : str
            Which casts are allowed, as in NumPy.
        copy : bool
            If False, a tensor that has this dtype already is returned itself.

        Returns
        -------
        SparseTensor
            It has the same pattern.

        Examples
        --------
        >>> import numpy as np
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.astype(np.int8).values
        array([1, 2, 3], dtype=int8)
        """
        return sparsa.ops.casting.astype(self, dtype, copy=copy, casting=casting)

    def copy(self, order: Any = "C") -> SparseTensor:
        """An ordinary tensor with values of its own, even if this one is a view.

        Parameters
        ----------
        order
            Ignored. NumPy's method has it.

        Returns
        -------
        SparseTensor
            It shares the pattern, which cannot change.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> b = a.copy()
        >>> b[0, 0] = 5
        >>> float(a[0, 0])
        1.0
        """
        pattern, values = self._parts()
        shared = values is self._held.values
        return SparseTensor._from_parts(
            pattern, arrays.copy(values) if shared else values, self.fill_value
        )

    def to_dense(self) -> Array:
        """Every element, as an ordinary array.

        Returns
        -------
        array
            It has the tensor's shape, and the library and device of its values.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.to_dense()
        array([[1., 0., 2.],
               [0., 0., 3.]])
        """
        return sparsa.ops.convert.to_dense(self)

    def tolist(self) -> list[Any] | complex:
        """Every element, as nested lists of Python's numbers.

        Returns
        -------
        list
            A single number if the tensor has no axes.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.tolist()
        [[1.0, 0.0, 2.0], [0.0, 0.0, 3.0]]
        """
        memory.require(self.size * (self.itemsize + LIST_BYTES), f"tolist: shape {self.shape}")
        return self.to_dense().tolist()

    def to_device(self, device: Any) -> SparseTensor:
        """Move the tensor to the host or to a GPU.

        Parameters
        ----------
        device : str or torch.device
            "cpu", or a GPU such as "cuda" or "cuda:1".

        Returns
        -------
        SparseTensor
            On a GPU its values are PyTorch's. A tensor that is there already is returned itself.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.to_device("cpu").device
        'cpu'
        """
        return sparsa.ops.convert.to_device(self, device)

    def to_scipy(self, format: str | None = None, *, share: bool = False) -> scipy.sparse.sparray:
        """The tensor as a SciPy sparse array. Its fill must be 0.

        Parameters
        ----------
        format : str, optional
            Any of SciPy's, such as "csc". By default it is CSR, or COO for other ranks than 2 and
            for huge axes.
        share : bool
            Whether a COO or CSR result may use the same `values`. It must then keep its entries
            where they are.

        Returns
        -------
        scipy.sparse.sparray

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.to_scipy().indptr.tolist()
        [0, 2, 3]
        """
        return sparsa.interop.export("scipy", self, format, share)

    def to_torch(
        self, format: Any = "coo", *, blocksize: tuple[int, int] | None = None, share: bool = False
    ) -> torch.Tensor:
        """The tensor as a sparse PyTorch tensor, through which gradients flow back to `values`.

        Parameters
        ----------
        format : {"coo", "csr", "csc", "bsr", "bsc"} or torch.layout
            Only COO holds a ragged batch.
        blocksize : (int, int), optional
            The shape of the blocks, which "bsr" and "bsc" need.
        share : bool
            Whether the result may use the same `values`. It must then keep its entries where they
            are.

        Returns
        -------
        torch.Tensor

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.to_torch().layout
        torch.sparse_coo
        """
        return sparsa.interop.neighbour("torch").export(self, format, blocksize, share)

    def to_jax(self, format: str = "bcoo") -> jax.experimental.sparse.JAXSparse:
        """The tensor as a sparse array of `jax.experimental.sparse`.

        Parameters
        ----------
        format : {"bcoo", "bcsr"}
            BCSR pads a ragged batch.

        Returns
        -------
        BCOO or BCSR

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.to_jax().nse
        3
        """
        return sparsa.interop.export("jax", self, format)

    def to_pydata(self, format: str = "coo", *, share: bool = False) -> sparse.SparseArray:
        """The tensor as an array of pydata/sparse, with the same fill value.

        Parameters
        ----------
        format : {"coo", "gcxs", "dok"}
        share : bool
            Whether the result may use the same `values`. It must then keep its entries where they
            are.

        Returns
        -------
        sparse.SparseArray

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.to_pydata().nnz
        3
        """
        return sparsa.interop.export("pydata", self, format, share)

    def to_tensorflow(self, format: str = "coo") -> tensorflow.SparseTensor | tensorflow.Tensor:
        """The tensor as one of TensorFlow's.

        Parameters
        ----------
        format : {"coo", "csr"}

        Returns
        -------
        tf.SparseTensor or tf.Tensor
            For "csr", the matrix that the operations `tf.raw_ops.SparseMatrix*` take.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.to_tensorflow().values.numpy()  # doctest: +SKIP
        array([1., 2., 3.])
        """
        return sparsa.interop.export("tensorflow", self, format)

    def to_paddle(self, format: str = "coo", *, share: bool = False) -> paddle.Tensor:
        """The tensor as a sparse Paddle tensor.

        Parameters
        ----------
        format : {"coo", "csr"}
        share : bool
            Whether the result may use the same `values`. It must then keep its entries where they
            are.

        Returns
        -------
        paddle.Tensor

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.to_paddle().nnz()  # doctest: +SKIP
        3
        """
        return sparsa.interop.export("paddle", self, format, share)

    def to_batched_csr(self) -> sparsa.ops.convert.BatchedCSR:
        """The arrays of TensorFlow's and Paddle's CSR, whose `indptr` restarts in each batch.

        Returns
        -------
        BatchedCSR
            A named tuple of where each batch starts, shaped `(batches + 1,)`; the `indptr` of each
            batch in turn; the `indices`; and a copy of the `values`.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> [x.tolist() for x in sparsa.stack([a, a]).to_batched_csr()[:2]]
        [[0, 3, 6], [0, 2, 3, 0, 2, 3]]
        """
        return sparsa.ops.convert.to_batched_csr(self)

    # Elementwise

    @property
    def real(self) -> SparseTensor:
        """The real part."""
        return sparsa.real(self)

    @property
    def imag(self) -> SparseTensor:
        """The imaginary part."""
        return sparsa.imag(self)

    def clip(
        self,
        a_min: Any = None,
        a_max: Any = None,
        out: Any = None,
        *,
        min: Any = None,
        max: Any = None,
    ) -> SparseTensor | Array:
        """The elements, limited to an interval.

        Parameters
        ----------
        a_min, a_max, out, min, max
            As for `sparsa.clip`.

        Returns
        -------
        SparseTensor or array
            It is dense if a bound is a dense array.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.clip(0, 2).values
        array([1., 2., 2.])
        """
        return sparsa.clip(self, a_min, a_max, out, min=min, max=max)

    def round(self, decimals: int = 0, out: Any = None) -> SparseTensor:
        """The elements, rounded to a number of decimals.

        Parameters
        ----------
        decimals, out
            As for `sparsa.round`.

        Returns
        -------
        SparseTensor
            It has the same pattern.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> (a / 3).round(1).values
        array([0.3, 0.7, 1. ])
        """
        return sparsa.round(self, decimals, out)

    def nonzero(self) -> tuple[Array, ...]:
        """The coordinates of the elements that are not 0.

        Returns
        -------
        tuple of arrays
            There is one array for each axis.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> [x.tolist() for x in a.nonzero()]
        [[0, 0, 1], [0, 2, 2]]
        """
        return sparsa.nonzero(self)

    # Shape

    @property
    def mT(self) -> SparseTensor:
        """With the last two axes swapped: a lazy view, if both are sparse."""
        return sparsa.matrix_transpose(self)

    @property
    def T(self) -> SparseTensor:
        """With all axes reversed: `mT`, for a matrix."""
        return self.mT if self.ndim == 2 else sparsa.transpose(self)

    def conj(self) -> SparseTensor:
        """The complex conjugate, as a lazy view that costs nothing to make.

        Returns
        -------
        SparseTensor

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> (a + 1j * a).conj().values
        array([1.-1.j, 2.-2.j, 3.-3.j])
        """
        storage = self._held
        if storage.fill.dtype.kind != "c":  # NumPy then gives the array itself
            return sparsa.ops.views.as_view(SparseTensor._from_storage(storage), self)
        return SparseTensor._from_storage(storage.conj())

    conjugate = conj

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> SparseTensor:
        """The same elements in another shape.

        Parameters
        ----------
        *shape : int or tuple of int
            The lengths, one by one or as one tuple. One of them may be -1.
        order, copy
            As for `sparsa.reshape`.

        Returns
        -------
        SparseTensor
            A view.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.reshape(3, 2).tolist()
        [[1.0, 0.0], [2.0, 0.0], [0.0, 3.0]]
        """
        return sparsa.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self, *order: Any, axes: Any = None) -> SparseTensor:
        """The tensor with its axes in another order, by default reversed.

        Parameters
        ----------
        *order : int or tuple of int
            The axes, one by one or as one tuple.
        axes : tuple of int, optional
            The same, by keyword.

        Returns
        -------
        SparseTensor
            A view.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.transpose(1, 0).shape
        (3, 2)
        """
        if order and axes is not None:
            raise TypeError("transpose: give the axes once, by position or as axes=")
        return sparsa.transpose(self, order[0] if len(order) == 1 else order or axes)

    def ravel(self, order: str = "C") -> SparseTensor:
        """The elements along a single axis.

        Parameters
        ----------
        order
            As for `sparsa.ravel`.

        Returns
        -------
        SparseTensor
            A view, of shape `(size,)`.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.ravel().coords.tolist()
        [[0, 2, 5]]
        """
        return sparsa.ravel(self, order)

    def flatten(self, order: str = "C") -> SparseTensor:
        """The elements along a single axis, with values of their own.

        Parameters
        ----------
        order : str
            As for `sparsa.ravel`.

        Returns
        -------
        SparseTensor
            Its shape is `(size,)`.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.flatten().tolist()
        [1.0, 0.0, 2.0, 0.0, 0.0, 3.0]
        """
        return sparsa.ravel(self, order).copy()

    def squeeze(self, axis: Any = None) -> SparseTensor:
        """The tensor without axes of length 1.

        Parameters
        ----------
        axis
            As for `sparsa.squeeze`.

        Returns
        -------
        SparseTensor
            A view.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a[None].squeeze().shape
        (2, 3)
        """
        return sparsa.squeeze(self, axis)

    def swapaxes(self, axis1: int, axis2: int) -> SparseTensor:
        """The tensor with two axes swapped.

        Parameters
        ----------
        axis1, axis2
            As for `sparsa.swapaxes`.

        Returns
        -------
        SparseTensor
            A view.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.swapaxes(0, 1).shape
        (3, 2)
        """
        return sparsa.swapaxes(self, axis1, axis2)

    def repeat(self, repeats: Any, axis: int | None = None) -> SparseTensor:
        """The tensor with each slice along an axis repeated.

        Parameters
        ----------
        repeats, axis
            As for `sparsa.repeat`.

        Returns
        -------
        SparseTensor

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.repeat(2, axis=0).shape
        (4, 3)
        """
        return sparsa.repeat(self, repeats, axis)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
    ) -> SparseTensor | Array:
        """The sum along a diagonal.

        Parameters
        ----------
        offset, axis1, axis2, dtype, out
            As for `sparsa.trace`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without the two axes.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> float(a.trace())
        1.0
        """
        return sparsa.trace(self, offset, axis1, axis2, dtype, out)

    def take(
        self, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
    ) -> SparseTensor | Array:
        """The slices at some indices along an axis.

        Parameters
        ----------
        indices, axis, out, mode
            As for `sparsa.take`.

        Returns
        -------
        SparseTensor or scalar
            The shape of `indices` takes the place of `axis`.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.take([2, 0], axis=1).tolist()
        [[2.0, 1.0], [3.0, 0.0]]
        """
        return sparsa.take(self, indices, axis, out, mode)

    def diagonal(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, *, k: int | None = None
    ) -> SparseTensor:
        """The elements on a diagonal.

        Parameters
        ----------
        offset, axis1, axis2
            As for `sparsa.diagonal`.
        k : int, optional
            SciPy's name for `offset`.

        Returns
        -------
        SparseTensor
            A view, whose last axis runs along the diagonal.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.diagonal(1).tolist()
        [0.0, 3.0]
        """
        if k is not None and offset:
            raise TypeError("diagonal: give offset or k, not both")
        return sparsa.diagonal(self, offset if k is None else k, axis1, axis2)

    def compress(self, condition: Any, axis: int | None = None, out: None = None) -> SparseTensor:
        """The slices along an axis at which a condition is true.

        Parameters
        ----------
        condition, axis, out
            As for `sparsa.compress`.

        Returns
        -------
        SparseTensor

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.compress([False, True], axis=0).tolist()
        [[0.0, 0.0, 3.0]]
        """
        return sparsa.compress(condition, self, axis, out)

    def setdiag(self, values: Any, k: int = 0) -> None:
        """Assign to a diagonal of the last two axes, in place.

        Parameters
        ----------
        values, k
            As for `sparsa.setdiag`.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.setdiag([8, 9])
        >>> a.tolist()
        [[8.0, 0.0, 2.0], [0.0, 9.0, 3.0]]
        """
        sparsa.setdiag(self, values, k)

    def __getitem__(self, key: Any) -> Any:
        return sparsa.ops.indexing.getitem.getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        sparsa.ops.indexing.setitem.setitem(self, key, value)

    # Reduce

    def sum(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
        *,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The sum of the elements along some axes, absent ones included.

        Parameters
        ----------
        axis, dtype, out, keepdims, initial, where, stored, dense
            As for `sparsa.sum`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.sum(axis=0)
        array([1., 0., 5.])
        """
        return sparsa.sum(
            self, axis, dtype, out, keepdims, initial, where, stored=stored, dense=dense
        )

    def prod(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
        *,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The product of the elements along some axes, absent ones included.

        Parameters
        ----------
        axis, dtype, out, keepdims, initial, where, stored, dense
            As for `sparsa.prod`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.prod(axis=0)
        array([0., 0., 6.])
        """
        return sparsa.prod(
            self, axis, dtype, out, keepdims, initial, where, stored=stored, dense=dense
        )

    def max(
        self,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
        *,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The maximum of the elements along some axes, absent ones included.

        Parameters
        ----------
        axis, out, keepdims, initial, where, stored, dense
            As for `sparsa.max`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.max(axis=0)
        array([1., 0., 3.])
        """
        return sparsa.max(self, axis, out, keepdims, initial, where, stored=stored, dense=dense)

    def min(
        self,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
        *,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The minimum of the elements along some axes, absent ones included.

        Parameters
        ----------
        axis, out, keepdims, initial, where, stored, dense
            As for `sparsa.min`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.min(axis=0)
        array([0., 0., 2.])
        """
        return sparsa.min(self, axis, out, keepdims, initial, where, stored=stored, dense=dense)

    def mean(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The mean of the elements along some axes, absent ones included.

        Parameters
        ----------
        axis, dtype, out, keepdims, where, stored, dense
            As for `sparsa.mean`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.mean(axis=0)
        array([0.5, 0. , 2.5])
        """
        return sparsa.mean(
            self, axis, dtype, out, keepdims, where=where, stored=stored, dense=dense
        )

    def var(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        correction: float | None = None,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The variance of the elements along some axes, absent ones included.

        Parameters
        ----------
        axis, dtype, out, ddof, keepdims, where, correction, stored, dense
            As for `sparsa.var`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.var(axis=0)
        array([0.25, 0.  , 0.25])
        """
        return sparsa.var(
            self,
            axis,
            dtype,
            out,
            ddof,
            keepdims,
            where=where,
            correction=correction,
            stored=stored,
            dense=dense,
        )

    def std(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        correction: float | None = None,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The standard deviation of the elements along some axes, absent ones included.

        Parameters
        ----------
        axis, dtype, out, ddof, keepdims, where, correction, stored, dense
            As for `sparsa.std`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.std(axis=0)
        array([0.5, 0. , 0.5])
        """
        return sparsa.std(
            self,
            axis,
            dtype,
            out,
            ddof,
            keepdims,
            where=where,
            correction=correction,
            stored=stored,
            dense=dense,
        )

    def any(
        self,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """Whether any element along some axes is true.

        Parameters
        ----------
        axis, out, keepdims, where, stored, dense
            As for `sparsa.any`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.any(axis=0)
        array([ True, False,  True])
        """
        return sparsa.any(self, axis, out, keepdims, where=where, stored=stored, dense=dense)

    def all(
        self,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """Whether all elements along some axes are true.

        Parameters
        ----------
        axis, out, keepdims, where, stored, dense
            As for `sparsa.all`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.all(axis=0)
        array([False, False,  True])
        """
        return sparsa.all(self, axis, out, keepdims, where=where, stored=stored, dense=dense)

    def argmax(
        self,
        axis: int | None = None,
        out: Any = None,
        *,
        keepdims: bool = False,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The position of the first maximum along an axis.

        Parameters
        ----------
        axis, out, keepdims, stored, dense
            As for `sparsa.argmax`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.argmax(axis=0)
        array([0, 0, 1])
        """
        return sparsa.argmax(self, axis, out, keepdims=keepdims, stored=stored, dense=dense)

    def argmin(
        self,
        axis: int | None = None,
        out: Any = None,
        *,
        keepdims: bool = False,
        stored: bool = False,
        dense: bool | None = None,
    ) -> SparseTensor | Array:
        """The position of the first minimum along an axis.

        Parameters
        ----------
        axis, out, keepdims, stored, dense
            As for `sparsa.argmin`.

        Returns
        -------
        array or SparseTensor
            The shape is that of the tensor without `axis`. The result is dense if sparse axes are
            reduced and at most one of them is left.

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.argmin(axis=0)
        array([1, 0, 0])
        """
        return sparsa.argmin(self, axis, out, keepdims=keepdims, stored=stored, dense=dense)

    # Operators

    def dot(self, b: Any, out: Any = None) -> SparseTensor | Array:
        """The product with another array, as `np.dot` forms it.

        Parameters
        ----------
        b, out
            As for `sparsa.dot`.

        Returns
        -------
        array or SparseTensor
            It is sparse if `b` is.

        Examples
        --------
        >>> import numpy as np
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.dot(np.ones(3))
        array([3., 3.])
        """
        return sparsa.dot(self, b, out)

    def __matmul__(self, other: Any) -> Any:
        # These products are so common, and can be so small, that each step shows.
        if type(other) is np.ndarray or type(other) is SparseTensor or frameworks.of(other):
            return sparsa.matmul(self, other)
        return sparsa.interop.numpy.ufuncs.operator(np.matmul, self, other)

    __rmatmul__, __imatmul__ = _operators(np.matmul)[1:]
    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    # Python's protocols

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: a tensor of shape () has no length")
        return self.shape[0]

    def __sizeof__(self) -> int:
        return super().__sizeof__() + (self.nbytes if type(self._held) is Storage else 0)

    def __iter__(self) -> Iterator[Any]:
        return map(sparsa.ops.views.as_iterated, map(self.__getitem__, range(len(self))))

    def __reversed__(self) -> Iterator[Any]:
        return map(sparsa.ops.views.as_iterated, map(self.__getitem__, range(len(self))[::-1]))

    def __contains__(self, value: Any) -> bool:
        return bool(sparsa.any(self == value))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth of shape {self.shape} is ambiguous; use any() or all()")
        return bool(self.to_dense())

    def __int__(self) -> int:
        return int(self._single("int", TypeError))

    def __float__(self) -> float:
        return float(self._single("float", TypeError))

    def __complex__(self) -> complex:
        return complex(self._single("complex", TypeError))

    def __index__(self) -> int:
        if self.shape or self.fill_value.dtype.kind not in "iu":
            raise TypeError(f"index: {self!r} is not an integer")
        return int(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        if self.shape:
            raise TypeError(f"round: shape {self.shape} is not that of a number; use sparsa.round")
        return round(self.to_dense().item(), ndigits)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.shape else format(self.to_dense(), spec)

    def item(self, *index: Any) -> complex:
        """One element, as a Python number.

        Parameters
        ----------
        *index : int
            Nothing if there is only one element; or a flat position; or a coordinate for each axis.

        Returns
        -------
        bool, int, float or complex

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.item(1, 2)
        3.0
        """
        if not index:
            return self._single("item", ValueError).item()
        return sparsa.ops.indexing.getitem.item(self, index)

    def _single(self, operation: str, error: type[Exception]) -> Array:
        if self.size != 1:
            raise error(f"{operation}: needs one element, but the shape is {self.shape}")
        return self.to_dense()

    # What SciPy looks for

    # SciPy knows only its own formats. Code that meets this one converts the array before it reads
    # any index, and before an operator in place, which here would change the user's tensor.
    format = "dok"
    _shape = shape

    def asformat(self, format: str | None, copy: bool = False) -> scipy.sparse.sparray:
        """`to_scipy`, under the name that SciPy looks for.

        Parameters
        ----------
        format : str or None
            As for `to_scipy`.
        copy : bool
            Ignored: the result is always a copy.

        Returns
        -------
        scipy.sparse.sparray

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.asformat("csc").format
        'csc'
        """
        return self.to_scipy(format)

    def tocoo(self, copy: bool = False) -> scipy.sparse.sparray:
        """The tensor as SciPy's COO array, under the name that SciPy looks for.

        Parameters
        ----------
        copy : bool
            Ignored: the result is always a copy.

        Returns
        -------
        scipy.sparse.coo_array

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.tocoo().format
        'coo'
        """
        return self.to_scipy().tocoo()

    def tocsr(self, copy: bool = False) -> scipy.sparse.sparray:
        """The tensor as SciPy's CSR array, under the name that SciPy looks for.

        Parameters
        ----------
        copy : bool
            Ignored: the result is always a copy.

        Returns
        -------
        scipy.sparse.csr_array

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.tocsr().format
        'csr'
        """
        return self.to_scipy().tocsr()

    def tocsc(self, copy: bool = False) -> scipy.sparse.sparray:
        """The tensor as SciPy's CSC array, under the name that SciPy looks for.

        Parameters
        ----------
        copy : bool
            Ignored: the result is always a copy.

        Returns
        -------
        scipy.sparse.csc_array

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.tocsc().format
        'csc'
        """
        return self.to_scipy().tocsc()

    def tobsr(
        self, blocksize: tuple[int, int] | None = None, copy: bool = False
    ) -> scipy.sparse.sparray:
        """The tensor as SciPy's BSR array, under the name that SciPy looks for.

        Parameters
        ----------
        blocksize : (int, int), optional
            The shape of the blocks. By default SciPy chooses it.
        copy : bool
            Ignored: the result is always a copy.

        Returns
        -------
        scipy.sparse.bsr_array

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.tobsr().format
        'bsr'
        """
        return self.to_scipy().tobsr(blocksize)

    def todia(self, copy: bool = False) -> scipy.sparse.sparray:
        """The tensor as SciPy's DIA array, under the name that SciPy looks for.

        Parameters
        ----------
        copy : bool
            Ignored: the result is always a copy.

        Returns
        -------
        scipy.sparse.dia_array

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.todia().format
        'dia'
        """
        return self.to_scipy().todia()

    def todok(self, copy: bool = False) -> scipy.sparse.sparray:
        """The tensor as SciPy's DOK array, under the name that SciPy looks for.

        Parameters
        ----------
        copy : bool
            Ignored: the result is always a copy.

        Returns
        -------
        scipy.sparse.dok_array

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.todok().format
        'dok'
        """
        return self.to_scipy().todok()

    def tolil(self, copy: bool = False) -> scipy.sparse.sparray:
        """The tensor as SciPy's LIL array, under the name that SciPy looks for.

        Parameters
        ----------
        copy : bool
            Ignored: the result is always a copy.

        Returns
        -------
        scipy.sparse.lil_array

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.tolil().format
        'lil'
        """
        return self.to_scipy().tolil()

    def toarray(self) -> np.ndarray:
        """`to_dense` as a NumPy array, under the name that SciPy looks for.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.toarray().shape
        (2, 3)
        """
        return arrays.as_constant(self.to_dense(), "toarray: the result")

    def matvec(self, x: Any) -> Array:
        """The product `a @ x`, under the name that SciPy's solvers look for.

        Parameters
        ----------
        x : (columns,) or (columns, width) array

        Returns
        -------
        (rows,) or (rows, width) array

        Examples
        --------
        >>> import numpy as np
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.matvec(np.ones(3))
        array([3., 3.])
        """
        return sparsa.matmul(self, x)

    def rmatvec(self, x: Any) -> Array:
        """The conjugate transpose times `x`, under the name that SciPy's solvers look for.

        Parameters
        ----------
        x : (rows,) or (rows, width) array

        Returns
        -------
        (columns,) or (columns, width) array

        Examples
        --------
        >>> import numpy as np
        >>> import sparsa
        >>> a = sparsa.from_dense([[1.0, 0, 2], [0, 0, 3]])
        >>> a.rmatvec(np.ones(2))
        array([1., 0., 5.])
        """
        return sparsa.matmul(self.mT.conj(), x)

    rmatmat = rmatvec

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and not kwargs:
            return sparsa.interop.numpy.functions.matmul_ufunc(*inputs)
        return sparsa.interop.numpy.ufuncs.array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return sparsa.interop.numpy.functions.array_function(function, types, args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if not self.shape:  # one number, which is no larger when it is dense
            if copy is False:
                raise ValueError("asarray: a SparseTensor has no array to share; allow a copy")
            return np.asarray(self.to_dense(), dtype)
        raise TypeError(
            f"a SparseTensor of shape {self.shape} is not made dense by accident; "
            "call to_dense(), or to_scipy() for a SciPy array. If another library's "
            "array x stands to the left of an operator, write sparsa.asarray(x) in its place"
        )

    def __dlpack__(self, **options: Any) -> Any:
        # Without this, `torch.as_tensor` would read a tensor as a sequence, element by element.
        raise TypeError(
            f"a SparseTensor of shape {self.shape} is not made dense by accident; "
            "call to_dense(), or to_torch() for a sparse PyTorch tensor"
        )

    __dlpack_device__ = __dlpack__

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return sparsa.interop.numpy.ufuncs.torch_function(function, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return sparsa.io.pickling.reduce_tensor(self)

    def __copy__(self) -> SparseTensor:
        return self.copy()

    def __repr__(self) -> str:
        if type(self._held) is not Storage:
            return repr(self._held)
        fields = f"shape={self.shape}, dtype={self.dtype}, nnz={self.nnz}"
        fields += f", density={self.density:.3g}"
        if self.dense_shape:
            fields += f", dense_shape={self.dense_shape}"
        if self.fill_value != 0:
            fields += f", fill_value={self.fill_value}"
        return f"SparseTensor({fields})"

    def __str__(self) -> str:
        if type(self._held) is not Storage or not arrays.has_numbers(self._held.values):
            return repr(self)
        return "\n".join([repr(self), *entry_lines(*self._parts())])

    def _repr_html_(self) -> str:
        """A small table and a thumbnail, for notebooks."""
        return sparsa.plot.notebook.to_html(self)
