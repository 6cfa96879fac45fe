"""`SparseTensor`: a pattern, its values and a fill value.

Methods hand over to `sparsa.ops`, which is built on this module and so is reached late, through
the package.
"""

import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import sparsa
from sparsa.core.axes import MAX_RANK, Shape, refuse_rank
from sparsa.core.lazy import Storage
from sparsa.core.pattern import Pattern
from sparsa.dense import arrays, devices, frameworks
from sparsa.dense.arrays import Array
from sparsa.host import memory

LIST_BYTES = 32  # a pointer in a list, and the float that it points to


class Flags(NamedTuple):
    """Those of NumPy's `flags` that mean something for a tensor. Both are false for a view."""

    writeable: bool
    owndata: bool


def _method(name: str) -> Callable[..., Any]:
    """The function of that name, with the tensor as its first argument."""

    def method(self: "SparseTensor", *args: Any, **kwargs: Any) -> Any:
        return getattr(sparsa, name)(self, *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"SparseTensor.{name}"
    method.__doc__ = f"See `sparsa.{name}`."
    return method


def _as_scipy(format: str) -> Callable[..., Any]:
    def method(self: "SparseTensor", **options: Any) -> Any:
        return getattr(self.to_scipy(), f"to{format}")(**options)

    method.__name__, method.__qualname__ = f"to{format}", f"SparseTensor.to{format}"
    method.__doc__ = f"SciPy's `to{format}` of `to_scipy()`, which is always a copy."
    return method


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
    values : (nnz, *dense_shape) array
    fill_value : number

    Examples
    --------
    >>> a = sparsa.coo([[0, 1], [2, 0]], [5.0, 7.0], (2, 3))
    >>> a
    SparseTensor(shape=(2, 3), dtype=float64, nnz=2, density=0.333)
    >>> a @ np.ones(3)
    array([5., 7.])
    """

    __slots__ = ("__weakref__", "_from_loop", "_partners", "_sources", "_storage")
    __array_priority__ = 20.0  # above the subclasses of NumPy's array and SciPy's sparse arrays
    __pandas_priority__ = 5000  # above a data frame
    __hash__ = None  # type: ignore[assignment]

    _storage: Storage
    # These decide what a write may do: see `sparsa.ops.views`.
    _sources: tuple[weakref.ref[Any], ...]  # what this is a view of
    _partners: tuple[weakref.ref[Any], ...]  # other libraries' arrays that share its values
    _from_loop: bool

    def __init__(self, pattern: Pattern, values: Any, *, fill_value: Any = 0) -> None:
        made = sparsa.ops.create.on_pattern(pattern, values, fill_value, "SparseTensor")
        self._storage, self._sources, self._partners, self._from_loop = made._storage, (), (), False

    @classmethod
    def of(cls, pattern: Pattern, values: Array, fill: Any = 0) -> "SparseTensor":
        """From parts that are known to fit together. The pattern goes where the values are."""
        if devices.ON_DEVICE:
            pattern = pattern.on(arrays.device_of(values))
        shape = pattern.shape if values.ndim == 1 else pattern.shape + tuple(values.shape[1:])
        if len(shape) > MAX_RANK:
            refuse_rank(len(shape), "SparseTensor")
        kind = (values.dtype if type(values) is np.ndarray else arrays.dtype_of(values)).type
        fields = pattern, values, fill if type(fill) is kind else kind(fill), shape, False, False
        tensor = cls.__new__(cls)
        tensor._storage = tuple.__new__(Storage, fields)  # half the cost of calling the class
        tensor._sources, tensor._partners, tensor._from_loop = (), (), False
        return tensor

    @classmethod
    def over(cls, storage: Storage) -> "SparseTensor":
        """A tensor over `storage`, whose parts are known to fit together."""
        tensor = cls.__new__(cls)
        tensor._storage = storage
        tensor._sources, tensor._partners, tensor._from_loop = (), (), False
        return tensor

    # Inspect

    @property
    def storage(self) -> Storage:
        """The parts as they are held, for operations that consume lazy views directly."""
        storage = self._storage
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
        return self._storage.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._storage.shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self._storage.shape)

    @property
    def dtype(self) -> Any:
        """The dtype of the values, as their library names it."""
        return self._storage.values.dtype

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return int(self._storage.fill.dtype.itemsize)

    @property
    def device(self) -> Any:
        """Where the values are."""
        return self._storage.values.device

    @property
    def sparse_ndim(self) -> int:
        """The number of leading axes that the pattern covers."""
        return self._storage.pattern.ndim

    @property
    def dense_shape(self) -> Shape:
        """The lengths of the trailing axes, which each entry holds in full."""
        return self._storage.shape[self.sparse_ndim :]

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros among them included."""
        return self._storage.pattern.nnz

    @property
    def nnz_per_batch(self) -> Array:
        """The entries of each matrix, shaped as the sparse axes before the last two."""
        return sparsa.ops.convert.nnz_per_batch(self._storage.pattern)

    @property
    def density(self) -> float:
        """The share of positions that are stored."""
        return self.nnz / (math.prod(self._storage.pattern.shape) or 1)

    @property
    def sparsity(self) -> float:
        """The share of positions that are absent."""
        return 1 - self.density

    @property
    def nbytes(self) -> int:
        """The size of the values and the pattern."""
        return int(self._storage.values.nbytes) + self._storage.pattern.nbytes

    @property
    def fill_value(self) -> Any:
        """What absent positions read as."""
        return self._storage.fill

    @property
    def pattern(self) -> Pattern:
        """The stored positions."""
        return self._storage.own_pattern()

    @property
    def values(self) -> Array:
        """The stored values in the pattern's order, shaped `(nnz, *dense_shape)`.

        Writing into them changes the tensor. Those of a view are read-only, unless they lie within
        the values of its source.
        """
        storage = self.storage
        if self._sources or storage.is_lazy:
            return sparsa.ops.views.exposed_values(self)
        return storage.values

    @values.setter
    def values(self, values: Any) -> None:
        sparsa.ops.writes.set_values(self, values)

    @property
    def flags(self) -> Flags:
        """`flags.writeable` tells whether the tensor can be assigned to, which a view cannot."""
        own = not sparsa.ops.views.is_view(self)
        return Flags(own, own)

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

    def parts(self) -> tuple[Pattern, Array]:
        """`pattern` and `values`, where a lazy view's values are an ordinary new array."""
        return self.storage.parts()

    # Derive

    def with_values(self, values: Any, *, fill_value: Any = None) -> "SparseTensor":
        """A tensor with the same pattern and these `values`, which are never copied.

        Its fill is `fill_value`, which may be left out only if this tensor's fill is 0.
        """
        if fill_value is None:
            if self._storage.fill:
                raise ValueError(
                    f"with_values: the fill value is {self.fill_value}, and the new values need "
                    "one too; pass fill_value=a.fill_value to keep it, or fill_value=0 to drop it"
                )
            fill_value = 0
        return sparsa.ops.create.on_pattern(self.pattern, values, fill_value, "with_values")

    def map(self, fn: Callable[..., Any], *operands: Any, fill_value: Any = None) -> "SparseTensor":
        """`fn(values, *operands at the stored positions)`, on the same pattern.

        The operands, dense or sparse, are broadcast. The fill stays unless `fill_value` is given.
        """
        return sparsa.ops.elementwise.general.map_stored(self, fn, operands, fill_value)

    def prune(self, threshold: float = 0) -> "SparseTensor":
        """Without the entries that are within `threshold` of the fill value."""
        return sparsa.ops.convert.prune(self, threshold)

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "SparseTensor":
        """With the values and the fill cast to `dtype`. `order` and `subok` have no effect."""
        return sparsa.ops.casting.astype(self, dtype, copy=copy, casting=casting)

    def copy(self, order: Any = "C") -> "SparseTensor":
        """An ordinary tensor with values of its own. `order` has no effect."""
        pattern, values = self.parts()
        shared = values is self._storage.values
        return SparseTensor.of(pattern, arrays.copy(values) if shared else values, self.fill_value)

    def to_dense(self) -> Array:
        """Every element, as an ordinary array."""
        return sparsa.ops.convert.to_dense(self)

    def tolist(self) -> Any:
        """Every element, as nested lists of Python's numbers."""
        memory.require(self.size * (self.itemsize + LIST_BYTES), f"tolist: shape {self.shape}")
        return self.to_dense().tolist()

    def to_device(self, device: Any) -> "SparseTensor":
        """The tensor on "cpu" or a GPU such as "cuda", where its values are PyTorch's."""
        return sparsa.ops.convert.to_device(self, device)

    def to_scipy(self, format: str | None = None, *, share: bool = False) -> Any:
        """A SciPy sparse array, by default CSR, or COO for other ranks and huge axes.

        `format` is any of SciPy's, such as "csc". With `share`, COO and CSR do not copy `values`,
        and the result must then keep its entries where they are.
        """
        return sparsa.interop.export("scipy", self, format, share)

    def to_torch(
        self, format: Any = "coo", *, blocksize: tuple[int, int] | None = None, share: bool = False
    ) -> Any:
        """A sparse PyTorch tensor, through which gradients flow back to `values`.

        `format` is "coo", "csr", "csc", or "bsr" or "bsc" with a `blocksize`; or the `torch.layout`
        itself. Only COO holds a ragged batch. `share` is as for `to_scipy`.
        """
        return sparsa.interop.neighbour("torch").export(self, format, blocksize, share)

    def to_jax(self, format: str = "bcoo") -> Any:
        """A "bcoo" or "bcsr" of `jax.experimental.sparse`. BCSR pads a ragged batch."""
        return sparsa.interop.export("jax", self, format)

    def to_pydata(self, format: str = "coo", *, share: bool = False) -> Any:
        """A "coo", "gcxs" or "dok" of pydata/sparse, with the same fill value.

        `share` is as for `to_scipy`.
        """
        return sparsa.interop.export("pydata", self, format, share)

    def to_tensorflow(self, format: str = "coo") -> Any:
        """A `tf.SparseTensor`, or for "csr" the matrix that `tf.raw_ops.SparseMatrix*` take."""
        return sparsa.interop.export("tensorflow", self, format)

    def to_paddle(self, format: str = "coo", *, share: bool = False) -> Any:
        """A Paddle "coo" or "csr" tensor. `share` is as for `to_scipy`."""
        return sparsa.interop.export("paddle", self, format, share)

    def to_batched_csr(self) -> "sparsa.ops.convert.BatchedCSR":
        """The arrays of TensorFlow's and Paddle's CSR, whose `indptr` restarts in each batch."""
        return sparsa.ops.convert.to_batched_csr(self)

    # Elementwise

    @property
    def real(self) -> "SparseTensor":
        """The real part."""
        return sparsa.real(self)

    @property
    def imag(self) -> "SparseTensor":
        """The imaginary part."""
        return sparsa.imag(self)

    clip = _method("clip")
    round = _method("round")

    def nonzero(self) -> tuple[Array, ...]:
        """See `sparsa.nonzero`."""
        return sparsa.nonzero(self)

    # Shape

    @property
    def mT(self) -> "SparseTensor":
        """With the last two axes swapped: a lazy view, if both are sparse."""
        return sparsa.matrix_transpose(self)

    @property
    def T(self) -> "SparseTensor":
        """With all axes reversed: `mT`, for a matrix."""
        return self.mT if self.ndim == 2 else sparsa.transpose(self)

    def conj(self) -> "SparseTensor":
        """The complex conjugate, as a lazy view."""
        storage = self._storage
        if storage.fill.dtype.kind != "c":  # NumPy then gives the array itself
            return sparsa.ops.views.as_view(SparseTensor.over(storage), self)
        return SparseTensor.over(storage.conj())

    conjugate = conj

    def reshape(self, *shape: Any, **kwargs: Any) -> "SparseTensor":
        """See `sparsa.reshape`."""
        return sparsa.reshape(self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *order: Any, axes: Any = None) -> "SparseTensor":
        """See `sparsa.transpose`. The axes come one by one, as one sequence, or as `axes=`."""
        if order and axes is not None:
            raise TypeError("transpose: give the axes once, by position or as axes=")
        return sparsa.transpose(self, order[0] if len(order) == 1 else order or axes)

    ravel = _method("ravel")

    def flatten(self, order: str = "C") -> "SparseTensor":
        """`ravel`, with values of its own."""
        return sparsa.ravel(self, order).copy()

    squeeze = _method("squeeze")
    swapaxes = _method("swapaxes")
    repeat = _method("repeat")
    trace = _method("trace")
    take = _method("take")

    def diagonal(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, *, k: int | None = None
    ) -> "SparseTensor":
        """See `sparsa.diagonal`. `k` is SciPy's name for `offset`."""
        if k is not None and offset:
            raise TypeError("diagonal: give offset or k, not both")
        return sparsa.diagonal(self, offset if k is None else k, axis1, axis2)

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Any:
        """See `sparsa.compress`."""
        return sparsa.compress(condition, self, *args, **kwargs)

    def setdiag(self, values: Any, k: int = 0) -> None:
        """Assign `values` to diagonal `k` of the last two axes."""
        sparsa.setdiag(self, values, k)

    def __getitem__(self, key: Any) -> Any:
        return sparsa.ops.indexing.getitem.getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        sparsa.ops.indexing.setitem.setitem(self, key, value)

    # Reduce

    sum = _method("sum")
    prod = _method("prod")
    max = _method("max")
    min = _method("min")
    mean = _method("mean")
    var = _method("var")
    std = _method("std")
    any = _method("any")
    all = _method("all")
    argmax = _method("argmax")
    argmin = _method("argmin")

    # Operators

    dot = _method("dot")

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
        return super().__sizeof__() + (self.nbytes if type(self._storage) is Storage else 0)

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
        return round(self.item(), ndigits)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.shape else format(self.to_dense(), spec)

    def item(self, *index: Any) -> Any:
        """The only element, or the one at a flat position or at coordinates, as a Python number."""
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

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """`to_scipy(format)`, which is always a copy."""
        return self.to_scipy(format)

    tocoo, tocsr, tocsc = _as_scipy("coo"), _as_scipy("csr"), _as_scipy("csc")
    tobsr, todia = _as_scipy("bsr"), _as_scipy("dia")
    todok, tolil = _as_scipy("dok"), _as_scipy("lil")

    def toarray(self) -> np.ndarray:
        """`to_dense()`, as a NumPy array."""
        return arrays.as_constant(self.to_dense(), "toarray: the result")

    def matvec(self, x: Any) -> Any:
        """`self @ x`."""
        return sparsa.matmul(self, x)

    def rmatvec(self, x: Any) -> Any:
        """The conjugate transpose times `x`."""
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

    def __copy__(self) -> "SparseTensor":
        return self.copy()

    def __repr__(self) -> str:
        if type(self._storage) is not Storage:
            return repr(self._storage)
        fields = f"shape={self.shape}, dtype={self.dtype}, nnz={self.nnz}"
        fields += f", density={self.density:.3g}"
        if self.dense_shape:
            fields += f", dense_shape={self.dense_shape}"
        if self.fill_value != 0:
            fields += f", fill_value={self.fill_value}"
        return f"SparseTensor({fields})"

    def _repr_html_(self) -> str:
        """A small table and a thumbnail, for notebooks."""
        return sparsa.plot.notebook.to_html(self)
