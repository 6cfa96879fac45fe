"""Functions that work element by element.

`general` lines up any operands and applies a function to them, `fills` works out the result at the
absent positions, and `shortcuts` takes the commonest calls. `functions` has the named functions.
"""
