"""The CPU back end. `kernels` holds the primitives, and imports Numba; `threads` does not."""
