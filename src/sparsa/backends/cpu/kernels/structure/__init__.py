"""Kernels on indices: building, searching, merging and rearranging patterns."""
