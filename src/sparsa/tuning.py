"""The thresholds that choose between routes to one result, or that cut work into pieces.

Changing one changes how fast a call is and how its sums are rounded, and never what it means. The
tests lower them all, so that small operands take the routes that are meant for large ones.

Python code reads a threshold as `tuning.NAME` at each call, so that a test can change it. Some
must not change, because kernels compile them in or plans rely on them. Those are imported by name.
"""

# --- Dense arrays ---

# From this many elements, the CPU's kernels and recycled memory beat NumPy.
KERNEL_ELEMENTS = 1 << 14
# From this many elements, elementwise work is handed to the back end.
FUSED_ELEMENTS = 1 << 15
# A plain cast is handed to the back end only from this size.
THREADED_CAST_BYTES = 1 << 19
# Elements in one block of a formula: enough to hide the cost of calls, and few enough for the
# cache.
FORMULA_BLOCK = 1 << 17
# This many elements of a formula pay for starting one more Python thread.
FORMULA_THREAD_ELEMENTS = 1 << 18
# NumPy gathers or scatters fewer elements than this before a kernel is set up.
GATHERED_ELEMENTS = 1 << 12
# In fewer elements than this, NumPy finds the true ones before the kernels are set up.
SELECTED_ELEMENTS = 1 << 12
# Above this many floats, it is faster to count the nonzero ones as booleans.
COUNTED_FLOATS = 2048
# A larger copy or fill is shared among threads.
THREADED_COPY_BYTES = 1 << 18
# From this size, a kernel transposes a dense array faster than NumPy.
TILED_COPY_BYTES = 1 << 12
# In a concatenation, NumPy copies a smaller part before a kernel is set up.
JOINED_PART_ELEMENTS = 1 << 10
# A product is cut up so that its dense temporaries have about this many elements.
TEMPORARY_ELEMENTS = 1 << 22

# --- The accuracy of sums ---

# One running sum in single precision may have this many terms.
LONGEST_SUM = 1 << 14
# A dot product may be this long, because each lane of a vector sums at most a quarter of it.
LONGEST_DOT = 4 * LONGEST_SUM
# A long row is cut into segments of this many entries, for the sake of threads and of accuracy.
LONGEST_SEGMENT = 4096
# NumPy's pairwise summation adds this many terms one by one.
PLAIN_SUM_TERMS = 128
# In a reduction, each lane adds this many terms without compensation. It is a power of two.
GROUP_SUM_TERMS = 8
# Softmax adds this many terms before it moves their sum to float64. It is a multiple of 16.
SOFTMAX_SUM_TERMS = 1024
# PyTorch may add this many rows one by one in the gradient of a dense product.
GRADIENT_SUM_ROWS = LONGEST_SUM // 4
# PyTorch does not cut up the sums of a product that has fewer rows or columns than this.
NARROW_PRODUCT = 16

# --- Patterns ---

# A pattern with more rows than this for each entry is hypersparse, and gets no `indptr`.
INDPTR_ROWS_PER_ENTRY = 8
# Any pattern can afford an `indptr` for this many more rows.
INDPTR_FREE_ROWS = 4096
# Up to this many copies of a tile are concatenated, which is faster than sorting their entries.
JOINED_COPIES = 16
# Listing this many positions of an axis takes less time than starting a sort.
LISTED_PLACES = 4096
# From this mean row length, the end of a row is found by bisection and not by reading the row.
BISECTED_ROW = 128
# A rulebook looks for this many pairs at a time, which bounds its scratch space.
NEIGHBOUR_PAIRS = 1 << 22

# --- Merging patterns ---

# Visiting this many rows takes no longer than a few calls into NumPy.
MERGE_FREE_ROWS = 4096
# Axes are flattened if a row of both operands has fewer entries than this on average.
MERGE_FLATTENED_ROW = 8
# Up to this mean row length of both operands together, narrow vectors merge faster.
MERGE_NARROW_ROW = 8
# From this much work, threads gain more than it costs to count the result first.
MERGE_COUNTED_WORK = 4096
# Searching for one entry takes as long as merging past this many.
MERGE_STEPS_PER_SEARCH = 16

# --- Searching and indexing ---

# Among up to this many entries, counting those below a column beats bisection.
SEARCH_SCANNED = 32
# A search looks first among this many entries after the result of the one before.
SEARCH_NEAR = 255
# This many searches take each step together, so that their cache misses overlap.
SEARCH_BATCH = 32
# Fewer searches than this are over before batches could be set up.
BATCHED_SEARCHES = 128
# From this mean row length, searches are faster in batches.
BATCHED_SEARCH_ROW = 1024
# One search takes as long as building an `indptr` from this many entries.
INDPTR_ENTRIES_PER_SEARCH = 64
# If a slice picks at least one position in this many, the entries are scanned and not searched.
SLICE_SCAN_RATIO = 4
# Up to this many columns for each look-up, a table with a slot for each column beats hashing.
COLUMN_TABLE_RATIO = 4
# With this many slots for each key, most look-ups of a missing key end at the first slot.
COLUMN_HASH_SLOTS = 8
# A row of up to this many entries is sorted by comparing all pairs, and a longer one by flags.
COLUMN_RANKED = 48

# --- Sorting ---

# NumPy sorts fewer keys than this about as fast as the radix sort, with nothing to compile.
RADIX_ENTRIES = 1 << 14
# The same, for coordinates that do not fit in one key.
RADIX_WIDE_ENTRIES = 256
# The log2 of the size at which a bucket and its copy stay in the first cache.
RADIX_BUCKET_BITS = 11
# A partition by more bits would write to more lines than the second cache holds.
RADIX_TOP_BITS = 11
# A pass over a bucket sorts by this many bits, so that its counters stay in the first cache.
RADIX_DIGIT_BITS = 10
# The destinations of this many keys are worked out before any of them is moved.
RADIX_CHUNK = 512
# Each thread's scratch space holds this many mean buckets. A longer bucket gets separate memory.
RADIX_ROOM = 4
# From this many floats, it pays to compare them as integers.
RANKED_BY_BITS = 2048
# Pruning goes along an axis of up to this length one position at a time, for all lines at once.
PRUNING_SHORT_AXIS = 16

# --- Counting sorts, which also transpose ---

# One thread sorts fewer entries than this sooner than two could combine their counts.
BUCKET_THREADED_ENTRIES = 1 << 14
# With more keys than this, threads also share the work of finding where each starts.
BUCKET_THREADED_KEYS = 1 << 14
# The destinations of this many entries are worked out and prefetched before any of them is moved.
BUCKET_CHUNK = 256
# The transpose of fewer entries than this stays in cache, so prefetching would be wasted.
TRANSPOSE_CACHED_ENTRIES = 1 << 19
# Below this mean row length, that holds for only a quarter as many entries.
TRANSPOSE_LONG_ROW = 32

# --- Reductions ---

# Up to this many values are reduced to one number faster by their array library.
LIBRARY_REDUCED_ELEMENTS = 1 << 16
# A sparse result must drop its empty groups, so it affords this many times fewer groups.
SPARSE_RESULT_COST = 4
# A softmax or a reduction by key affords this many times fewer groups, if each position has one.
KEYED_RESULT_COST = 8
# Below this mean group length, half as many lanes cover most groups.
SHORT_GROUP = 6
# Above this many elements, threads gain by sharing a long group.
SHARED_GROUP_ELEMENTS = 1 << 16
# The entries of all groups are then cut into this many pieces.
GROUP_PIECES = 32
# The cutting pays only if one group holds this many of those pieces.
LONG_GROUP_PIECES = 4
# A reduction by key may have this many more groups than entries.
KEYED_FREE_GROUPS = 4096
# It takes this many entries between two rounds of prefetching.
KEYED_CHUNK = 64
# Below this mean group length, softmax uses only four lanes.
SOFTMAX_SHORT_GROUP = 2
# An entry with a head in each lane costs as much as this many entries that each have one lane.
SOFTMAX_ACROSS_COST = 8
# The cost of a group's maximum and sum over the lanes, in the same unit.
SOFTMAX_GROUP_COST = 40

# --- The structure of rows ---

# A matrix with fewer entries is multiplied sooner than a sample of its rows is compared.
PROBED_ENTRIES = 8_000
# The banded methods pay if more than this fraction of rows shift the columns of the row before.
SHIFTED_SHARE = 0.8
# Sharing gathers pays if more than this fraction of rows repeat the columns of the row before.
REPEATED_SHARE = 0.25
# Branches are mispredicted if more than this fraction of rows differ in length from the row before.
UNEVEN_SHARE = 0.25
# Above this density, any row has many of the columns of the row before.
OVERLAPPING_DENSITY = 0.2

# --- The dense operands of products ---

# The rows of a larger operand are prefetched, if they are read in no order.
CACHED_OPERAND_BYTES = 12 << 20
# The factors of an MTTKRP are prefetched if together they are larger.
CACHED_FACTOR_BYTES = 3 << 20
# A load across two cache lines costs twice as much, so an operand may be copied to aligned rows.
# Reading fewer bytes than this does not repay even the call that makes the copy.
ALIGNING_READ_BYTES = 1 << 22
# This many reads of each row repay the copy.
ALIGNING_REUSE = 64
# This many repay it if the copy stays in cache.
ALIGNING_CACHED_REUSE = 12
# It stays in cache up to this size.
ALIGNING_CACHED_BYTES = 5 << 20
# Making heads of dense axes may copy this many numbers for each entry, which beats indexing them.
HEAD_COPIES = 4
# If one operand has this many times the entries of the other, conjugating the product is cheaper
# than conjugating that operand.
MIRROR_RATIO = 8

# --- A sparse matrix times a vector ---

# With fewer entries and rows than this, the product is done sooner than a plan is made.
SPMV_UNPLANNED = 3_000
# A branch predictor learns the lengths of about this many rows.
SPMV_PREDICTED_ROWS = 12_000
# From this mean row length, repeated rows gain by sharing a gather.
SPMV_REPEATED_ROW = 12
# A larger matrix is read past the cache, where it would only push out the vector.
SPMV_STREAMED_BYTES = 24 << 20
# From this mean row length, a transposed product goes row by row and not entry by entry.
SPMV_TRANSPOSED_ROW = 32

# --- A sparse matrix times a dense one ---

# If a row reads no more than this, the next row finds it all in the first cache.
SPMM_NEAREST_BYTES = 32 << 10
# A larger result is written past the cache, where it would only push out the operand.
SPMM_STREAMED_BYTES = 12 << 20
# The branch predictors of the threads learn the lengths, in fours, of about this many rows.
SPMM_PREDICTED_ROWS = 30_000
# Three needless reads of dense rows up to this size cost less than a mispredicted branch.
SPMM_CHEAP_ROW_BYTES = 32
# Dense rows that lie a multiple of this apart compete for a few sets of the cache.
SPMM_CLASHING_BYTES = 512
# This many reads of each such row repay a copy that staggers them.
SPMM_STAGGERING_REUSE = 32

# --- Layers ---

# Attention takes this many entries through all steps, so that their keys stay in cache.
ATTENTION_BLOCK_ENTRIES = 1 << 15
# Heads are computed together while their keys, values and weights fit in this size.
ATTENTION_ROUND_BYTES = 1 << 20
# Up to this many rows of a batch leave a panel half empty, so SpMM is faster.
LINEAR_SMALL_BATCH = 8
# Panels of this size are transposed together, and stay in the second cache.
LINEAR_PANEL_BYTES = 1 << 19
# The sums of this many sites stay in cache while every tap is applied to them.
CONVOLUTION_BLOCK = 256
# The rows of this many pairs stay in the first cache while every channel meets them.
CORRELATION_CHUNK = 64
# One thread sums a segment of at least this many pairs.
CORRELATION_SEGMENT = 4096
# A segment has at least this many pairs for each channel, so that partial results stay small.
CORRELATION_PAIRS_PER_CHANNEL = 32

# --- A sparse matrix times a sparse one ---
# A *product* is one entry of `a` times one of `b`.

# The threads may hold this many dense sums, however small the operands are.
SPGEMM_FREE_SUMS = 1 << 22
# Ctrl-C cannot wait for the end of a row with more products than this.
SPGEMM_HEAVY_ROW = 1 << 19
# This bounds the products of one sampled row, and those of all but the first few rows together.
SAMPLED_PRODUCTS = 1 << 14
# SpMM gets through this many bytes of a dense panel while another method multiplies one entry.
PANEL_BYTES_PER_ENTRY = 100
# From this mean row length of `a`, it pays to go through each row once for each panel.
PANEL_LONG_ROW = 8
# This many products pay for the several launches of the dense-panel method.
PANEL_PRODUCTS = 100_000
# A panel holds this much of each row of `b`.
PANEL_ROW_BYTES = 256
# A panel may take this much memory, or twice as much as `b` if that is more.
PANEL_FREE_BYTES = 1 << 20
# From this mean length of the runs of shifted rows, the banded method pays.
BANDED_ROWS_PER_RUN = 2
# Runs are cut to this many rows, so that threads share them evenly. It is at least 16.
BANDED_TALLEST_RUN = 256
# This many entries of `b` pay for setting up the blocks of the bitmask method.
BITMASK_ENTRIES = 2048
# This many products for each entry of `b` pay for putting that entry in a block.
BITMASK_REUSE = 2
# From this many entries in each block, the bitmask method beats Gustavson's.
BITMASK_OVER_GUSTAVSON = 2.8
# From this many, it beats the one-phase method.
BITMASK_OVER_ONE_PHASE = 5
# The one-phase method scans all flags of a row, so a row may span this many columns for each
# product.
ONE_PHASE_REACH = 48
# Up to this many products, saving the symbolic phase is always worth copying the result.
ONE_PHASE_SMALL_PRODUCTS = 1 << 16
# From this many products for each entry of the result, copying it is faster than counting it.
ONE_PHASE_SHARING = 1.8
# A result may be copied only if it has at most this many times the entries of the operands.
ONE_PHASE_RESULT_RATIO = 2
# Up to this many products, the staging area has room for an entry from each.
ONE_PHASE_ROOMY_PRODUCTS = 1 << 13
# With more, it has this many times the room that the sample suggests.
ONE_PHASE_SPARE = 1.25
# A row that reaches far can skip this many columns at once. It is 64 times a power of two.
ONE_PHASE_STRETCH = 1024
# This many products are queued at a time, which is few enough for the first cache.
GUSTAVSON_QUEUE = 512
# A row of up to this many products is sorted by comparing all pairs, and a longer one by flags.
GUSTAVSON_SHORT_ROW = 96
# One binary search takes as long as this many steps along a row.
MASKED_SEARCH_COST = 16
# A row of up to this many products is ranked by comparing all pairs. It is at most 32.
TOPK_FEW_PRODUCTS = 32
# This many sums are queued, which is few enough for the first cache. It is a multiple of 64.
TOPK_QUEUE = 2048
# From this many products for each of the `k` results, enough sums are likely to be positive.
TOPK_HOPEFUL = 4
# Up to this many columns for each product, reading all sums beats revisiting the products.
TOPK_SCANNED = 8
# Up to this `k`, estimating the least sum that can qualify saves more than it costs.
TOPK_ESTIMATED = 128
# Up to this many results are put in column order by comparing all pairs, and more by a heap sort.
TOPK_RANKED = 256

# --- Files ---

# Each thread parses this much of a block, so that its text and numbers stay in its cache.
TEXT_BYTES_PER_THREAD = 1 << 18
# A file is read in at least this many blocks, so that scratch space stays small beside the tensor.
TEXT_BLOCKS = 12
# A block has at least this many bytes, which pay for the calls that it takes.
TEXT_SMALLEST_BLOCK = 1 << 16
# The lines in this many bytes tell how much room the rows of a block are likely to need.
TEXT_SAMPLE_BYTES = 2048
# This many numbers are printed at a time, so that they and their text stay in a core's cache.
TEXT_PRINTED_NUMBERS = 1 << 14
# This much of an array is read or written at a time, and is held twice meanwhile.
FILE_PART_BYTES = 1 << 20

# --- Threads ---
# Work is counted in simple steps, such as one entry of a matrix-vector product.

# This much work pays for handing some to one more thread.
THREAD_WORK = 3_000
# This much work pays for finding the ends of one more piece.
PIECE_WORK = 40_000
# No piece has more work than this, so that Ctrl-C is answered promptly.
LONGEST_PIECE = 4_000_000
# A long loop takes this many entries between two calls of `allow_interrupt`.
INTERRUPT_STRETCH = 1 << 16

# --- Host memory ---

# The C allocator recycles blocks of fewer bytes than this itself.
SMALLEST_BLOCK = 1 << 16
# Once it has seen one freed, it also recycles blocks below this size, but does not align them.
SMALLEST_MAPPED = 1 << 19
