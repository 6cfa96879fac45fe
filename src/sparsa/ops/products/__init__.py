"""Matrix products, contractions and `einsum`.

The public functions are in `matmul`, `dots`, `einsum`, `kronecker` and `topk`. They put a label on
each axis. `network` orders the steps of a product of many operands, `terms` takes each step,
`contraction` multiplies two, and `factors` presents those as matrices.
"""
