"""Forward plus backward: a GCN step, a GAT step and attention, against PyTorch's formulations.

`cases` lists the patterns, `steps` defines what is timed, `with_sparsa` and `with_torch` supply the
sparse part of each step, and a `worker` process runs one of those two.
"""
