"""Matrix products, contractions and `einsum`.

The public functions are in `matmul`, `dots`, `einsum`, `kronecker` and `topk`. They put a label on
each axis, as `einsum` does, and hand the labelled operands down:

`network`      chooses the order of the steps in a product of many operands
`terms`        takes one such step
`contraction`  multiplies two operands; `filled` does so where a fill is not 0
`factors`      presents labelled operands as the matrices that primitives take

`shortcuts` takes plain matrices and vectors straight to the primitives.
"""
