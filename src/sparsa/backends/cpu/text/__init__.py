"""Kernels for text files: between text and numbers, and from entries to compressed rows."""
