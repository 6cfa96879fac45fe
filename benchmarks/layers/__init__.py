"""Forward plus backward of a pruned linear layer and of a submanifold convolution.

`cases` lists them with their operands, each `with_*` module writes them in one library, and a
`worker` process runs one of those.
"""
