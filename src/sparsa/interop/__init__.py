"""Exchange with other libraries' sparse arrays, a file for each. None is imported until used."""

import wrapt

from sparsa.interop import scipy
from sparsa.ops.operands import CONVERTERS

CONVERTERS.append(scipy.from_scipy)


def announce() -> None:
    """Tell libraries about tensors: at once those that are imported, and others when they are."""
    hooks = {"jax": "pytree", "torch": "collating", "torch._dynamo": "compiling"}
    for library, module in hooks.items():
        wrapt.register_post_import_hook(f"{__name__}.{module}:register", library)
