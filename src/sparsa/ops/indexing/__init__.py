"""Reading and assigning through a key.

`keys` parses a key into `selectors`. `getitem` finds the selected entries with the help of
`picking`, and `setitem` replaces them with the help of `writing`.
"""
