"""What each operation means on an N-D tensor, written once, above the primitives.

Each family of operations has a package or a file of its name. They all build on these:

`operands`   what is accepted as an operand, and moving operands into one framework
`create`     tensors from indices and values, or from nothing
`casting`    dtypes
`convert`    the dense form, pruning, `to_device`, and the border between sparse and dense axes
`align`      lining up the entries of several operands
`outputs`    `out=`

A family's `shortcuts.py` takes its commonest small calls, to the results of the general route.
"""
