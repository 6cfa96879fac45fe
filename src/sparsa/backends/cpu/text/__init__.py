"""Kernels for text files: `scanning` parses lines of numbers, and `printing` writes them."""
