"""How each library holds operands and runs an expression. Only a worker imports one of these.

A module has `NAMES` for its expressions, the `FORMATS` that it tries, and these functions:

- `convert(operand, format, case)`: the operand in its own type, built anew if it is sparse;
- `digest(result)`: a `Digest`, or None for a kind of result that it does not know;
- `prepare(function, operands, case)`: what is timed, given the expression as a function.
"""
