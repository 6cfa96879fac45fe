"""The thresholds that choose between routes to the same result, each with its reason.

Changing one changes how fast a call is, and never what it means. The tests lower them all, so that
small operands take the routes that are meant for large ones.
"""

# Dense arrays

KERNEL_ELEMENTS = 1 << 14  # from which the CPU's kernels and recycled memory beat NumPy
FUSED_ELEMENTS = 1 << 15  # from which the back end can be sooner through a formula than NumPy
THREADED_CAST_BYTES = 1 << 19  # likewise, for a plain cast
PLAIN_SUM_TERMS = 128  # that NumPy's pairwise summation adds one by one

# Patterns

INDPTR_ROWS_PER_ENTRY = 8  # a pattern with more rows than this for each entry is hypersparse
INDPTR_FREE_ROWS = 4096  # that any pattern can afford an `indptr` for
RESORTED_ENTRIES = 2048  # that an assignment sorts anew sooner than it searches them

# Threads. Work is counted in simple steps, such as one entry of a matrix-vector product.

THREAD_WORK = 3_000  # pays for handing work to one more thread
PIECE_WORK = 40_000  # pays for finding the ends of one more piece
LONGEST_PIECE = 4_000_000  # keeps Ctrl-C prompt

# Host memory

SMALLEST_BLOCK = 1 << 16  # bytes: the C allocator recycles smaller blocks itself
SMALLEST_MAPPED = 1 << 19  # and, once it has seen one freed, those below this, though unaligned
