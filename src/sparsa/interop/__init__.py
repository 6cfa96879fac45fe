"""Exchange with other libraries' sparse arrays, a file for each. None is imported until used."""

from sparsa.interop import scipy
from sparsa.ops.operands import CONVERTERS

CONVERTERS.append(scipy.from_scipy)
