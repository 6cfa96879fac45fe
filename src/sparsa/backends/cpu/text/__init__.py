"""Kernels for reading files: from text to numbers, and from entries to compressed rows."""
