"""Lower values for `sparsa.tuning`, at which small operands take the routes for large ones.

Most lie within the sizes that the property tests draw, so that those fall on both sides of them.
"""

import ast
import contextlib
import functools
import importlib.util
import os
import sys
import zlib
from pathlib import Path

PACKAGE = Path(importlib.util.find_spec("sparsa").origin).parent
IN_FORCE = os.environ.get("SPARSA_LOWER_THRESHOLDS") == "1"

LOWERED = {
    # Dense arrays. A 0-d array, which has one element, never goes to a kernel.
    "KERNEL_ELEMENTS": 2,
    "FUSED_ELEMENTS": 2,
    "THREADED_CAST_BYTES": 8,
    "FORMULA_BLOCK": 40,
    "FORMULA_THREAD_ELEMENTS": 2000,
    "GATHERED_ELEMENTS": 1,
    "SELECTED_ELEMENTS": 2,
    "COUNTED_FLOATS": 2,
    "THREADED_COPY_BYTES": 16,
    "TILED_COPY_BYTES": 4,
    "JOINED_PART_ELEMENTS": 2,
    "TEMPORARY_ELEMENTS": 16,
    # The accuracy of sums
    "LONGEST_SUM": 3,
    "LONGEST_DOT": 3,
    "LONGEST_SEGMENT": 2,
    "PLAIN_SUM_TERMS": 2,
    "GROUP_SUM_TERMS": 2,
    "SOFTMAX_SUM_TERMS": 16,
    "GRADIENT_SUM_ROWS": 2,
    "NARROW_PRODUCT": 3,
    # Patterns
    "INDPTR_ROWS_PER_ENTRY": 1,
    "INDPTR_FREE_ROWS": 2,
    "JOINED_COPIES": 1,
    "LISTED_PLACES": 4,
    "BISECTED_ROW": 1,
    "NEIGHBOUR_PAIRS": 16,
    # Merging patterns
    "MERGE_FREE_ROWS": 1,
    "MERGE_FLATTENED_ROW": 4,
    "MERGE_NARROW_ROW": 2,
    "MERGE_COUNTED_WORK": 16,
    "MERGE_STEPS_PER_SEARCH": 1,
    # Searching and indexing
    "SEARCH_SCANNED": 2,
    "SEARCH_NEAR": 2,
    "SEARCH_BATCH": 2,
    "BATCHED_SEARCHES": 2,
    "BATCHED_SEARCH_ROW": 2,
    "INDPTR_ENTRIES_PER_SEARCH": 2,
    "SLICE_SCAN_RATIO": 2,
    "COLUMN_TABLE_RATIO": 0,
    "COLUMN_HASH_SLOTS": 1,
    "COLUMN_RANKED": 18,  # more than one vector
    # Sorting
    "RADIX_ENTRIES": 4,
    "RADIX_WIDE_ENTRIES": 3,
    "RADIX_BUCKET_BITS": 1,
    "RADIX_TOP_BITS": 2,
    "RADIX_DIGIT_BITS": 2,
    "RADIX_CHUNK": 3,
    "RADIX_ROOM": 1,
    "RANKED_BY_BITS": 4,
    "PRUNING_SHORT_AXIS": 2,
    # Counting sorts
    "BUCKET_THREADED_ENTRIES": 4,
    "BUCKET_THREADED_KEYS": 2,
    "BUCKET_CHUNK": 3,
    "TRANSPOSE_CACHED_ENTRIES": 16,
    "TRANSPOSE_LONG_ROW": 2,
    # Reductions
    "LIBRARY_REDUCED_ELEMENTS": 4,
    "SPARSE_RESULT_COST": 2,
    "KEYED_RESULT_COST": 2,
    "SHORT_GROUP": 2,
    "SHARED_GROUP_ELEMENTS": 2,
    "GROUP_PIECES": 4,
    "LONG_GROUP_PIECES": 1,
    "KEYED_FREE_GROUPS": 0,
    "KEYED_CHUNK": 2,
    "SOFTMAX_SHORT_GROUP": 1,
    "SOFTMAX_ACROSS_COST": 6,
    "SOFTMAX_GROUP_COST": 1,
    # The structure of rows
    "PROBED_ENTRIES": 2,
    "SHIFTED_SHARE": 0.4,
    "REPEATED_SHARE": 0.1,
    "UNEVEN_SHARE": 0.1,
    "OVERLAPPING_DENSITY": 0.1,
    # The dense operands of products
    "CACHED_OPERAND_BYTES": 128,
    "CACHED_FACTOR_BYTES": 128,
    "ALIGNING_READ_BYTES": 64,
    "ALIGNING_REUSE": 2,
    "ALIGNING_CACHED_REUSE": 1,
    "ALIGNING_CACHED_BYTES": 1024,
    "HEAD_COPIES": 2,
    "MIRROR_RATIO": 1,
    # A sparse matrix times a vector
    "SPMV_UNPLANNED": 4,
    "SPMV_PREDICTED_ROWS": 2,
    "SPMV_REPEATED_ROW": 1,
    "SPMV_STREAMED_BYTES": 256,
    "SPMV_TRANSPOSED_ROW": 2,
    # A sparse matrix times a dense one
    "SPMM_NEAREST_BYTES": 32,
    "SPMM_STREAMED_BYTES": 64,
    "SPMM_PREDICTED_ROWS": 2,
    "SPMM_CHEAP_ROW_BYTES": 24,
    "SPMM_CLASHING_BYTES": 32,
    "SPMM_STAGGERING_REUSE": 1,
    # Layers
    "ATTENTION_BLOCK_ENTRIES": 3,
    "ATTENTION_ROUND_BYTES": 512,
    "LINEAR_SMALL_BATCH": 1,
    "LINEAR_PANEL_BYTES": 512,
    "CONVOLUTION_BLOCK": 5,
    "CORRELATION_CHUNK": 2,
    "CORRELATION_SEGMENT": 3,
    "CORRELATION_PAIRS_PER_CHANNEL": 1,
    # A sparse matrix times a sparse one
    "SPGEMM_FREE_SUMS": 0,
    "SPGEMM_HEAVY_ROW": 8,
    "SAMPLED_PRODUCTS": 8,
    "PANEL_BYTES_PER_ENTRY": 12,
    "PANEL_LONG_ROW": 1,
    "PANEL_PRODUCTS": 8,
    "PANEL_ROW_BYTES": 32,
    "PANEL_FREE_BYTES": 0,
    "BANDED_ROWS_PER_RUN": 1,
    "BANDED_TALLEST_RUN": 20,
    "BITMASK_ENTRIES": 4,
    "BITMASK_REUSE": 1,
    "BITMASK_OVER_GUSTAVSON": 1.5,
    "BITMASK_OVER_ONE_PHASE": 2.5,
    "ONE_PHASE_REACH": 1,
    "ONE_PHASE_SMALL_PRODUCTS": 8,
    "ONE_PHASE_SHARING": 1.2,
    "ONE_PHASE_RESULT_RATIO": 1,
    "ONE_PHASE_ROOMY_PRODUCTS": 2,
    "ONE_PHASE_SPARE": 0.5,
    "ONE_PHASE_STRETCH": 64,
    "GUSTAVSON_QUEUE": 8,
    "GUSTAVSON_SHORT_ROW": 3,
    "MASKED_SEARCH_COST": 1,
    "TOPK_FEW_PRODUCTS": 2,
    "TOPK_QUEUE": 64,
    "TOPK_HOPEFUL": 1,
    "TOPK_SCANNED": 1,
    "TOPK_ESTIMATED": 2,
    "TOPK_RANKED": 2,
    # Files
    "TEXT_BYTES_PER_THREAD": 32,
    "TEXT_BLOCKS": 2,
    "TEXT_SMALLEST_BLOCK": 16,
    "TEXT_SAMPLE_BYTES": 16,
    "TEXT_PRINTED_NUMBERS": 8,
    "FILE_PART_BYTES": 32,
    # Threads
    "THREAD_WORK": 4,
    "PIECE_WORK": 16,
    "LONGEST_PIECE": 500,
    "INTERRUPT_STRETCH": 3,
    # Host memory
    "SMALLEST_BLOCK": 64,
    "SMALLEST_MAPPED": 128,
}


def fresh_tuning():
    """A new copy of the module `sparsa.tuning`, made without importing sparsa."""
    spec = importlib.util.spec_from_file_location("sparsa.tuning", PACKAGE / "tuning.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


DEFAULTS = {name: value for name, value in vars(fresh_tuning()).items() if name.isupper()}


def lower_all():
    """Import sparsa with the lowered values in place of the defaults."""
    assert "sparsa" not in sys.modules, "sparsa has read its thresholds already"
    tuning = sys.modules["sparsa.tuning"] = fresh_tuning()
    vars(tuning).update(LOWERED)
    importlib.import_module("sparsa").tuning = tuning


@functools.cache
def source_nodes():
    """Every node in the syntax trees of the files that read a threshold."""
    texts = (path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    return [node for text in texts if "tuning" in text for node in ast.walk(ast.parse(text))]


@functools.cache
def imported_by_name():
    """The thresholds that keep their values for the life of a process, as kernels hold them."""
    imports = (node for node in source_nodes() if isinstance(node, ast.ImportFrom))
    return {
        alias.name for node in imports if node.module == "sparsa.tuning" for alias in node.names
    }


@contextlib.contextmanager
def tuned(**values):
    """A context in which these thresholds, none of them `imported_by_name`, have other values."""
    from sparsa import tuning
    from sparsa.dense import devices

    devices.backend()  # the key of the compile cache takes in the values that it finds on loading
    assert not imported_by_name() & values.keys()
    before = {name: getattr(tuning, name) for name in values}
    vars(tuning).update(values)
    try:
        yield
    finally:
        vars(tuning).update(before)


def unmixed():
    """Values for `tuned` that restore every default it can, so small operands count as small."""
    return {name: DEFAULTS[name] for name in mix(0)}


@functools.lru_cache(maxsize=64)
def mix(number):
    """Values for `tuned`: mix 0 lowers every threshold it can, and any other mix about half.

    One low threshold can hide the route behind another, which a mix then uncovers.
    """

    def is_lowered(name):
        return not number or zlib.crc32(f"{name} {number}".encode()) % 1009 % 2

    names = sorted(LOWERED.keys() - imported_by_name())
    return {name: (LOWERED if is_lowered(name) else DEFAULTS)[name] for name in names}
