"""The floating-point environment of C's `fenv.h`, which differs from one system to the next."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from typing import Any

ENVIRONMENT_BYTES = 64  # more than a `fenv_t` takes on any system

_default: Any  # FE_DFL_ENV
if sys.platform == "win32":
    _c = ctypes.CDLL("ucrtbase")
    _default = (ctypes.c_uint32 * 2)(0x3F00003F if "(AMD64)" in sys.version else 0x3F, 0)
    _flags = 16, 8, 4, 2
else:
    _c = ctypes.CDLL(None)
    # Linux names it by a special address. macOS and the BSDs keep it in a variable.
    _default = ctypes.c_void_p(-1) if sys.platform == "linux" else None
    if hasattr(_c, "_FE_DFL_ENV"):
        _default = _c["_FE_DFL_ENV"]
    _flags = (1, 4, 8, 16) if os.uname().machine in ("x86_64", "amd64") else (1, 2, 4, 8)

FLAG_BITS = dict(zip(("invalid", "divide", "over", "under"), _flags, strict=True))
"""The bit of each error in what `fetestexcept` returns, under its name in `np.errstate`."""


@contextlib.contextmanager
def default() -> Iterator[None]:
    """Round to nearest and keep subnormal numbers, whatever this thread does outside the block."""
    before = (ctypes.c_char * ENVIRONMENT_BYTES)()
    _c.fegetenv(before)
    _c.fesetenv(before if _default is None else _default)
    try:
        yield
    finally:
        _c.fesetenv(before)
