"""Explicit vectors for kernels: their types, and what can be done to them, as LLVM code."""
