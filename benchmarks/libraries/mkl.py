"""Intel MKL through sparse_dot_mkl, which works on SciPy's types."""

from importlib.metadata import version

from benchmarks.libraries.scipy import convert as convert
from sparsa.bench.mkl import import_binding

_binding = import_binding()
_year, _, _update, *_ = _binding.mkl_get_version()
VERSION, FORMATS = f"{_year}.{_update} (sparse_dot_mkl {version('sparse_dot_mkl')})", ("csr",)
dot = _binding.dot_product_mkl
