"""The CPU back end. `kernels` holds the primitives, and imports Numba; `threads` does not."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sparsa.backends.cpu import kernels
    from sparsa.primitives.backend import Backend

    _checked: Backend = kernels
