"""The thresholds that choose between routes to one result, or that cut work into pieces.

Changing one changes how fast a call is and how its sums are rounded, and never what it means. The
tests lower them all, so that small operands take the routes that are meant for large ones.

Python code reads a threshold as `tuning.NAME`, at each call. One that is compiled into a kernel, or
that something kept between calls relies on, is imported by name wherever it is used.
"""

# Dense arrays

KERNEL_ELEMENTS = 1 << 14  # from which the CPU's kernels and recycled memory beat NumPy
FUSED_ELEMENTS = 1 << 15  # from which the back end can be sooner through a formula than NumPy
THREADED_CAST_BYTES = 1 << 19  # likewise, for a plain cast
FORMULA_BLOCK = 1 << 17  # elements: enough to hide the cost of calls, and few enough for the cache
FORMULA_THREAD_ELEMENTS = 1 << 18  # pay for starting one more Python thread
GATHERED_ELEMENTS = 1 << 12  # below which NumPy gathers or scatters before a kernel is set up
SELECTED_ELEMENTS = 1 << 12  # below which NumPy lists the true ones before the kernels are set up
COUNTED_FLOATS = 2048  # above which nonzero floats are counted sooner as booleans
THREADED_COPY_BYTES = 1 << 18  # a plain copy or fill of more is worth sharing between threads
TILED_COPY_BYTES = 1 << 12  # from which a kernel transposes a dense array sooner than NumPy
JOINED_PART_ELEMENTS = 1 << 10  # below which NumPy copies a part sooner than a kernel is handed it
TEMPORARY_ELEMENTS = 1 << 22  # of the dense temporaries that a product is cut into

# The accuracy of sums

LONGEST_SUM = 1 << 14  # terms that one running float32 sum may be left with
LONGEST_DOT = 4 * LONGEST_SUM  # elements, of which each lane of a vector sums at most a quarter
LONGEST_SEGMENT = 4096  # entries: threads share a longer row, and its rounding error stays small
PLAIN_SUM_TERMS = 128  # that NumPy's pairwise summation adds one by one
GROUP_SUM_TERMS = 8  # that each lane adds plainly, as in a leaf of a pairwise sum; a power of two
SOFTMAX_SUM_TERMS = 1024  # that are added before the sum moves on in float64; a multiple of 16
GRADIENT_SUM_ROWS = LONGEST_SUM // 4  # that PyTorch may add one by one in a product's gradient
NARROW_PRODUCT = 16  # rows or columns of a result, below which PyTorch does not cut sums up itself

# Patterns

INDPTR_ROWS_PER_ENTRY = 8  # a pattern with more rows than this for each entry is hypersparse
INDPTR_FREE_ROWS = 4096  # that any pattern can afford an `indptr` for
RESORTED_ENTRIES = 2048  # that an assignment sorts anew sooner than it searches them
JOINED_COPIES = 16  # up to which joining the copies of a tile beats sorting their entries
LISTED_PLACES = 4096  # of an axis, which are listed in less time than a sort takes to start
BISECTED_ROW = 128  # entries on average, from which searching for a row's end beats reading it
NEIGHBOUR_PAIRS = 1 << 22  # that may be looked for at once, which bounds the scratch space

# Merging patterns

MERGE_FREE_ROWS = 4096  # visiting so many takes no longer than a few calls into NumPy
MERGE_FLATTENED_ROW = 8  # entries of both operands on average, below which axes are flattened
MERGE_NARROW_ROW = 8  # entries of both operands on average, up to which a narrow block is cheaper
MERGE_COUNTED_WORK = 4096  # from which threads gain more than counting the result first costs
MERGE_STEPS_PER_SEARCH = 16  # a search for one entry takes as long as merging past so many

# Searching and indexing

SEARCH_SCANNED = 32  # entries, up to which counting those below a column beats bisection
SEARCH_NEAR = 255  # entries after the last result, among which the next is looked for first
SEARCH_BATCH = 32  # searches that take each step together, so that their trips to memory overlap
BATCHED_SEARCHES = 128  # fewer are over before batches could be set up
BATCHED_SEARCH_ROW = 1024  # entries on average, from which searches are better taken in batches
INDPTR_ENTRIES_PER_SEARCH = 64  # that an `indptr` is made from in the time of one search
SLICE_SCAN_RATIO = 4  # a slice that picks one position in this many is scanned for, not searched
COLUMN_TABLE_RATIO = 4  # columns per look-up, up to which a slot for each column beats hashing
COLUMN_HASH_SLOTS = 8  # for each key, so that most look-ups of a missing key end at the first
COLUMN_RANKED = 48  # entries, up to which comparing all pairs of a row beats flagging its columns

# Sorting

RADIX_ENTRIES = 1 << 14  # below which NumPy sorts the keys about as fast, with less to compile
RADIX_WIDE_ENTRIES = 256  # likewise, for coordinates that no single key holds
RADIX_BUCKET_BITS = 11  # of a bucket's size, which with its copy then stays in the first cache
RADIX_TOP_BITS = 11  # dealing to more buckets writes to more lines than the second cache holds
RADIX_DIGIT_BITS = 10  # of one pass over a bucket, whose counters stay in the first cache
RADIX_CHUNK = 512  # keys whose places are worked out before any is moved
RADIX_ROOM = 4  # mean buckets in each thread's scratch space; a longer one gets memory of its own
RANKED_BY_BITS = 2048  # values, below which NumPy compares them sooner than their bits are ready
PRUNING_SHORT_AXIS = 16  # places that are better taken one at a time, each for all lines at once

# Counting sorts, which also transpose

BUCKET_THREADED_ENTRIES = 1 << 14  # below which one thread scatters sooner than two merge shares
BUCKET_THREADED_KEYS = 1 << 14  # whose starts are worth working out on several threads
BUCKET_CHUNK = 256  # entries whose destinations are worked out, and prefetched, before any moves
TRANSPOSE_CACHED_ENTRIES = 1 << 19  # whose results stay in cache, so that prefetching is wasted
TRANSPOSE_LONG_ROW = 32  # entries on average, below which that holds for a quarter as many

# Reductions

LIBRARY_REDUCED_ELEMENTS = 1 << 16  # up to which the values' own library reduces them all sooner
SPARSE_RESULT_COST = 4  # entries that count as one, where a sparse result must drop empty groups
KEYED_RESULT_COST = 8  # likewise, where a dense result by key is to have a group at each position
SHORT_GROUP = 6  # entries on average, below which half as many lanes cover most groups
SHARED_GROUP_ELEMENTS = 1 << 16  # from which threads gain by sharing one long group
GROUP_PIECES = 32  # that the entries of all groups are then cut into
LONG_GROUP_PIECES = 4  # that one group must hold for the cutting to pay
KEYED_FREE_GROUPS = 4096  # results that any thread can afford a copy of
KEYED_CHUNK = 64  # entries between two rounds of prefetching
SOFTMAX_SHORT_GROUP = 2  # entries on average, below which a few lanes cover most groups
SOFTMAX_ACROSS_COST = 8  # of an entry with a head in each lane, in entries that each have a lane
SOFTMAX_GROUP_COST = 40  # of a group's maximum and sum over lanes, in the same unit

# The structure of rows

PROBED_ENTRIES = 8_000  # fewer are multiplied sooner than their rows are compared
SHIFTED_SHARE = 0.8  # of the rows, from which methods for those that shift the one before pay
REPEATED_SHARE = 0.25  # likewise, for those that repeat the columns of the one before
UNEVEN_SHARE = 0.25  # likewise, for those that differ in length from the one before
OVERLAPPING_DENSITY = 0.2  # above which any row has many of the columns of the one before

# The dense operands of products

CACHED_OPERAND_BYTES = 12 << 20  # the rows of a larger one are prefetched
CACHED_FACTOR_BYTES = 3 << 20  # likewise, for all the factors of an MTTKRP together
# A load across two cache lines costs about twice one within a line, so rows may be copied apart.
ALIGNING_READ_BYTES = 1 << 22  # reading fewer does not repay even the call that makes the copy
ALIGNING_REUSE = 64  # reads of each row, which repay the copy
ALIGNING_CACHED_REUSE = 12  # likewise, if the copy stays in cache
ALIGNING_CACHED_BYTES = 5 << 20  # up to which it does
HEAD_COPIES = 4  # numbers for each stored one, which cost less than giving each an index
MIRROR_RATIO = 8  # of two operands' entries, beyond which their product has fewer than the larger

# A sparse matrix times a vector

SPMV_UNPLANNED = 3_000  # entries and rows that are multiplied sooner than a plan is made
SPMV_PREDICTED_ROWS = 12_000  # a branch predictor learns the lengths of about this many rows
SPMV_REPEATED_ROW = 12  # entries on average, from which repeated rows gain by sharing a gather
SPMV_STREAMED_BYTES = 24 << 20  # a larger matrix would only push the vector out of the cache
SPMV_TRANSPOSED_ROW = 32  # entries on average, from which going by rows saves more than it costs

# A sparse matrix times a dense one

SPMM_NEAREST_BYTES = 32 << 10  # that one row may read and still leave in the nearest cache
SPMM_PREDICTED_ROWS = 30_000  # whose lengths, in fours, the threads' branch predictors can learn
SPMM_CHEAP_ROW_BYTES = 32  # three needless reads of such rows cost less than a mispredicted branch
SPMM_CLASHING_BYTES = 512  # rows a multiple of this apart compete for a few sets of the cache
SPMM_STAGGERING_REUSE = 32  # reads of each such row, which repay a copy that staggers them

# Layers

ATTENTION_BLOCK_ENTRIES = 1 << 15  # keys are read again before the values push them out of cache
ATTENTION_ROUND_BYTES = 1 << 20  # heads go together while their keys, values and weights fit
LINEAR_SMALL_BATCH = 8
LINEAR_PANEL_BYTES = 1 << 19  # panels that are transposed together stay in the second cache
CONVOLUTION_BLOCK = 256  # sites whose sums stay in cache while every tap is applied to them
CORRELATION_CHUNK = 64  # pairs whose rows stay in the first cache while every channel meets them
CORRELATION_SEGMENT = 4096  # pairs that one thread sums in one go
CORRELATION_PAIRS_PER_CHANNEL = 32  # in a segment, so that partial results stay small

# A sparse matrix times a sparse one. A product is one entry of `a` times one of `b`.

SPGEMM_FREE_SUMS = 1 << 22  # dense sums that the threads may hold, however small the operands
SPGEMM_HEAVY_ROW = 1 << 19  # products in one row, from which Ctrl-C cannot wait for its end
SURVEY_PRODUCTS = 1 << 14  # of one sampled row, and of all those that come after the first few
PANEL_BYTES_PER_ENTRY = 100  # that SpMM gets through while another method multiplies one entry
PANEL_LONG_ROW = 8  # entries of `a`, from which a row pays for being gone through several times
PANEL_PRODUCTS = 100_000  # pay for the several launches of this method
PANEL_STRIP_BYTES = 256  # of each row of `b` that is dense at a time
PANEL_FREE_BYTES = 1 << 20  # a strip may always take this much, or else twice as much as `b`
BANDED_ROWS_PER_RUN = 2  # on average, from which multiplying only the leading rows pays
BANDED_TALLEST_RUN = 256  # rows, few enough for threads to share the runs evenly; at least 16
CLUSTERED_ENTRIES = 2048  # of `b`, which pay for setting up its blocks
CLUSTERED_REUSE = 2  # products for each entry of `b`, which pay for putting it in a block
CLUSTERED_OVER_GUSTAVSON = 2.8  # entries for each block, from which this method is the faster
CLUSTERED_OVER_NEARBY = 5  # likewise
NEARBY_REACH = 48  # columns of a row for each product, up to which all their flags may be scanned
NEARBY_SMALL_PRODUCTS = 1 << 16  # up to which one pass less is worth copying the result
NEARBY_SHARING = 1.8  # products for each entry, from which copying the result beats counting it
NEARBY_RESULT_RATIO = 2  # of the result's entries to the operands', up to which it may be copied
NEARBY_ROOMY_PRODUCTS = 1 << 13  # up to which there is room for an entry from each
NEARBY_SPARE = 1.25  # room for more products, over what the estimate asks for
NEARBY_STRETCH = 1024  # columns that a row which reaches far can skip at once; 64 times 2**n
GUSTAVSON_QUEUE = 512  # products that are lined up at a time, few enough for the nearest cache
GUSTAVSON_SHORT_ROW = 96  # products, up to which comparing all pairs beats flagging the columns
GUSTAVSON_SCANNED = 6  # products per line of flags, from which reading every line is the faster
MASKED_SEARCH_COST = 16  # of one binary search, in steps of walking along a row
TOPK_FEW_PRODUCTS = 32  # up to which a row is ranked by comparing all pairs; at most 32
TOPK_QUEUE = 2048  # sums that are lined up, few enough for the nearest cache; a multiple of 64
TOPK_HOPEFUL = 4  # products for each of the `k`, from which enough sums are likely to be positive
TOPK_SCANNED = 8  # columns per product, up to which reading all sums beats revisiting products
TOPK_ESTIMATED = 128  # the greatest `k` for which a first bar saves more than it costs
TOPK_RANKED = 256  # entries, up to which comparing all pairs of columns beats a heap sort

# Files

TEXT_BYTES_PER_THREAD = 1 << 18  # in each block: the text and its numbers stay in a core's cache
TEXT_BLOCKS = 12  # in a file at least, so that scratch space stays small beside a small tensor
TEXT_SMALLEST_BLOCK = 1 << 16  # bytes, which pay for the calls that each block takes
TEXT_SAMPLE_BYTES = 2048  # whose lines tell how much room the rows of a block are likely to need
TEXT_PRINTED_NUMBERS = 1 << 14  # in a piece, which with their text stay in a core's own cache
ASSEMBLY_ENTRIES_PER_CURSOR = 4  # keeps the cursors of all threads small beside the entries
MARKET_ROWS_PER_ENTRY = 2  # with more, `indptr` would outweigh the entries on the header's word
MARKET_FREE_ROWS = 4096  # that any Matrix Market file gets an `indptr` for
FILE_PART_BYTES = 1 << 20  # of an array that are moved at a time, and held twice meanwhile
FILE_CHECKED_BYTES = 1 << 18  # are read at a time, and checked while they are in the core's cache

# Threads. Work is counted in simple steps, such as one entry of a matrix-vector product.

THREAD_WORK = 3_000  # pays for handing work to one more thread
PIECE_WORK = 40_000  # pays for finding the ends of one more piece
LONGEST_PIECE = 4_000_000  # keeps Ctrl-C prompt
INTERRUPT_STRETCH = 1 << 16  # entries that a loop takes between two calls of `allow_interrupt`

# Host memory

SMALLEST_BLOCK = 1 << 16  # bytes: the C allocator recycles smaller blocks itself
SMALLEST_MAPPED = 1 << 19  # and, once it has seen one freed, those below this, though unaligned
