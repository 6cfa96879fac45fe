"""Reading and assigning through a key.

`keys` turns a key into `selectors`. `getitem` then finds their entries through `picking`, and
`setitem` replaces them through `writing`.
"""
